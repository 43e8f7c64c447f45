// The explorer: an output's map, the map of the input that was read, and the facts of one element.
const [RIGHT, WRONG, UNWRITTEN, TWICE] = [0, 1, 2, 3];
const STATES = [
  ["right", "#bfe5d2"], ["wrong", "#d93a41"], ["unwritten", "#5b6474"],
  ["written twice", "#f5c56b"], ["not compared", "#c5d5f2"], ["unchanged", "#dfe3ea"],
  ["same on sim and cl", "#c5d5f2"],
];
const READ = "#3667c9", WANTED = "#17794f", PLAIN = "#dfe3ea", MOST_LISTED = 12;
const TYPES = {
  int8: Int8Array, uint8: Uint8Array, int16: Int16Array, uint16: Uint16Array, int32: Int32Array,
  uint32: Uint32Array, int64: BigInt64Array, uint64: BigUint64Array, float32: Float32Array, float64: Float64Array,
};

const $ = id => document.getElementById(id);
const make = (tag, ...children) => {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
};
const swatch = colour => Object.assign(make("i"), {style: `background: ${colour}`});
const pixel = hex => parseInt(hex.slice(5) + hex.slice(3, 5) + hex.slice(1, 3), 16);
const tuple = numbers => `(${numbers.join(", ")})`;

async function unpack(node) {
  if (node === null || typeof node !== "object") return node;
  if (typeof node.data !== "string") {
    for (const key of Object.keys(node)) node[key] = await unpack(node[key]);
    return node;
  }
  const text = atob(node.data), packed = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) packed[n] = text.charCodeAt(n);
  const bytes = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  if (node.type === "bytes")
    return n => Array.from(new Uint8Array(bytes, n * node.size, node.size), b => b.toString(16).padStart(2, "0")).join("");
  if (node.type === "steps") {
    const sums = new Int32Array(bytes);
    for (let n = 1; n < sums.length; n++) sums[n] += sums[n - 1];
    return sums;
  }
  const values = new TYPES[node.type](bytes);
  return n => node.type === "float32" ? shortest(values[n]) : String(values[n]);
}

function shortest(single) {
  for (let digits = 1; digits < 9; digits++)
    if (Math.fround(single.toPrecision(digits)) === single) return String(Number(single.toPrecision(digits)));
  return String(Number(single.toPrecision(9)));
}

const data = await unpack(JSON.parse($("data").textContent));
const stateColours = STATES.map(([, hex]) => pixel(hex));
const palette = Array.from({length: 61}, (_, n) => {
  const channel = turn => Math.round(190 + 52 * Math.cos(n * 2.4 + turn * 2.094));
  return channel(0) | channel(1) << 8 | channel(2) << 16;
});
let output, mode = "status", selected = null, pinned = false, input = null, marks = new Map();

const sizeOf = operand => operand.shape.reduce((a, b) => a * b, 1);
const flatten = (operand, index) => index.reduce((flat, i, axis) => flat * operand.shape[axis] + i, 0);
function nameOf(operand, n, count = 1) {
  const index = [];
  for (const extent of operand.shape.toReversed()) {
    index.unshift(n % extent);
    n = Math.floor(n / extent);
  }
  if (count > 1 && index.length) index.push(`${index.at(-1)}:${index.pop() + count}`);
  return index.length ? `${operand.name}[${index.join(", ")}]` : operand.name;
}

function workItem(number) {
  const launch = data.launches.findLast(launch => launch.first <= number), id = [], group = [];
  let rest = number - launch.first, groupNumber = 0, groups = 1;
  launch.size.forEach((extent, axis) => {
    id.push(rest % extent + (launch.offset?.[axis] ?? 0));
    group.push(Math.floor(rest % extent / launch.local[axis]));
    groupNumber += groups * group[axis];
    groups *= extent / launch.local[axis];
    rest = Math.floor(rest / extent);
  });
  return {id, group, groupNumber};
}

function readsOf(item) {
  const {reads} = data, found = new Map();
  let low = 0, high = reads.item.length;
  while (low < high) {
    const middle = low + high >> 1;
    if (reads.item[middle] < item) low = middle + 1; else high = middle;
  }
  for (let row = low; reads.item[row] === item; row++) {
    const read = {operand: data.operands[reads.operand[row]], element: reads.element[row], count: reads.count[row]};
    if (read.operand) found.set(`${reads.operand[row]} ${read.element} ${read.count}`, read);
  }
  return [...found.values()];
}

const isFault = n => output.status[n] === WRONG || output.status[n] === UNWRITTEN;
const map = new Grid($("map"), {
  colour(n) {
    const writer = output.writer[n];
    if (mode === "status" || writer < 0) return stateColours[output.status[n]];
    return palette[(mode === "item" ? writer : workItem(writer).groupNumber) % palette.length];
  },
  isUrgent: n => mode === "status" && isFault(n),
  label: n => output.status[n] === UNWRITTEN ? "" : output.values.sim(n),
  outlines: () => selected === null ? [] : [[selected, getComputedStyle(document.body).color]],
});
const inputMap = new Grid($("input-map"), {
  colour: n => marks.size && marks.has(n) ? pixel(marks.get(n)) : plain,
  isUrgent: n => marks.has(n),
  label: n => input.values?.(n) ?? "",
  outlines: () => [],
});
const plain = pixel(PLAIN);

function select(n) {
  selected = n;
  map.refresh();
  const operand = data.operands[output.operand], writer = output.writer[n];
  const facts = [["result", STATES[output.status[n]][0]]];
  for (const backend of ["reference", "sim", "cl"])
    if (output.values[backend] && (backend === "reference" || output.status[n] !== UNWRITTEN))
      facts.push([backend, output.values[backend](n)]);
  const reads = writer < 0 ? [] : readsOf(writer);
  if (writer >= 0) {
    const {id, group} = workItem(writer);
    const names = reads.slice(0, MOST_LISTED).map(({operand, element, count}) =>
      element < 0 ? `outside ${operand.name}` : nameOf(operand, element, count));
    if (reads.length > MOST_LISTED) names.push(`and ${reads.length - MOST_LISTED} more`);
    facts.push(["work-item", tuple(id)], ["work-group", tuple(group)], ["written at", data.sites[output.site[n]]]);
    facts.push(["it read", names.join("\n") || (data.allReads ? "no argument" : "not logged")]);
  }
  const [, holder, place] = output.wanted.find(([index]) => flatten(operand, index) === n) ?? [];
  const home = data.operands.find(operand => operand.name === holder);
  if (home) facts.push(["wanted", nameOf(home, flatten(home, place))]);
  $("element").textContent = nameOf(operand, n);
  $("facts").replaceChildren(...facts.flatMap(([term, text]) => [make("dt", term), make("dd", text)]));
  showInput(home ?? reads[0]?.operand ?? input, reads, home && flatten(home, place));
}

function showInput(operand, reads, wanted) {
  $("input-pane").hidden = !operand;
  if (!operand) return;
  marks = new Map();
  for (const {element, count} of reads.filter(read => read.operand === operand && read.element >= 0))
    for (let n = element; n < element + count; n++) marks.set(n, READ);
  if (wanted !== undefined) marks.set(wanted, WANTED);
  $("input-title").replaceChildren(...caption(operand), swatch(READ), "read",
    ...(wanted === undefined ? [] : [swatch(WANTED), "wanted"]));
  if (operand !== input) inputMap.show((input = operand).shape, Math.min(sizeOf(operand), data.mostElements));
  inputMap.redraw();
}

const caption = operand => [make("b", operand.name), ` ${operand.dtype} ${tuple(operand.shape)}`];

function nextFault() {
  const count = output.status.length;
  for (let step = 1; step <= count; step++) {
    const n = ((selected ?? -1) + step) % count;
    if (isFault(n)) return n;
  }
  return 0;
}

function showOutput(number) {
  output = data.outputs[number];
  const operand = data.operands[output.operand], counts = STATES.map(() => 0);
  for (const state of output.status) counts[state]++;
  $("legend").replaceChildren(...STATES.flatMap(([name, colour], state) =>
    counts[state] ? [make("li", swatch(colour), `${counts[state].toLocaleString("en")} ${name}`)] : []));
  $("output-title").replaceChildren(...caption(operand));
  $("next").hidden = !counts[WRONG] && !counts[UNWRITTEN];
  map.show(operand.shape, output.status.length);
  selected = null;
  select(nextFault());
}

function pin(n) {
  pinned = true;
  select(n);
  map.reveal(n);
}

$("output").append(...data.outputs.map(({operand}) => make("option", data.operands[operand].name)));
$("output").hidden = data.outputs.length < 2;
$("output").onchange = event => showOutput(event.target.selectedIndex);
for (const button of $("modes").children) button.onclick = () => {
  mode = button.dataset.mode;
  for (const other of $("modes").children) other.ariaPressed = other === button;
  $("legend").hidden = mode !== "status";
  map.redraw();
};
$("next").onclick = () => pin(nextFault());
$("fit").onclick = () => map.fit();
$("in").onclick = () => map.zoom(2, ...map.corner(selected).map(edge => edge + map.cell / 2));
$("out").onclick = () => map.zoom(.5);
$("map").onpointermove = event => {
  const n = map.elementAt(event.offsetX, event.offsetY);
  if (!pinned && !event.buttons && n !== null && n !== selected) select(n);
};
$("map").onpointerleave = () => pinned = false;
$("map").onclick = event => {
  const n = map.elementAt(event.offsetX, event.offsetY);
  if (map.dragged > 4 || n === null) return;
  if (pinned && n === selected) pinned = false; else pin(n);
};
$("map").onkeydown = event => {
  const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -map.columns, ArrowDown: map.columns}[event.key];
  if (output.status[selected + step] === undefined) return;
  event.preventDefault();
  pin(selected + step);
};
const firstFaulty = Math.max(0, data.outputs.findIndex(({status}) => status.includes(WRONG) || status.includes(UNWRITTEN)));
showOutput($("output").selectedIndex = firstFaulty);
document.body.dataset.ready = "";
