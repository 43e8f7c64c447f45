// The explorer: an output's map, the facts of one element, and the map of an input.
const [WRONG, WRONG_ON_CL, UNWRITTEN] = [0, 1, 2];
const STATES = [  // in the order of ElementState in maps.py
  ["wrong", "#d93a41"], ["wrong on cl only", "#9b3fc4"], ["unwritten", "#5b6474"], ["written twice", "#f5c56b"],
  ["right", "#bfe5d2"], ["same on sim and cl", "#c5d5f2"], ["not compared", "#c5d5f2"], ["unchanged", "#dfe3ea"],
];
const MARKS = {
  "read": "#3667c9", "flowed in": "#3667c9", "also read": "#a9bfea",
  "wanted": "#17794f", "left out": "#17794f", "not in the reference": "#d93a41",
};
const PLAIN = "#dfe3ea", MOST_LISTED = 12;

const $ = id => document.getElementById(id);
const make = (tag, ...children) => {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
};
const swatch = colour => Object.assign(make("i"), {style: `background: ${colour}`});
const pixel = hex => parseInt(hex.slice(5) + hex.slice(3, 5) + hex.slice(1, 3), 16);
const describe = operand => `${operand.dtype} ${tuple(operand.shape)}`;

const data = await unpack(JSON.parse($("data").textContent));
const inputs = data.operands.filter(operand => operand.isInput);
const stateColours = STATES.map(([, hex]) => pixel(hex)), plain = pixel(PLAIN);
const palette = Array.from({length: 61}, (_, n) => {
  const channel = turn => Math.round(190 + 52 * Math.cos(n * 2.4 + turn * 2.094));
  return channel(0) | channel(1) << 8 | channel(2) << 16;
});
let output, faults, mode = "state", selected = null, pinned = false;
let input = null, chosenInput = null, marks = new Map();

const map = new ArrayCanvas($("map"), {
  colour(n) {
    if (mode === "state") return stateColours[output.state[n]];
    if (mode === "value") return shade(n);
    const writer = writerOf(output, n);
    return writer < 0 ? plain : palette[(mode === "item" ? writer : workItem(writer).groupNumber) % palette.length];
  },
  label(n, room) {
    const detail = detailOf(output, n), state = output.state[n];
    if (detail < 0 || state === UNWRITTEN) return "";
    return valueText(valuesOf(output, state === WRONG_ON_CL ? "cl" : "sim"), detail, room);
  },
  marked: () => mode === "state" ? faults : [],
  selected: () => selected,
});
const inputMap = new ArrayCanvas($("input-map"), {
  colour: n => marks.get(n) ?? plain,
  label: (n, room) => input.values ? valueText(input.values, n, room) : "",
  marked: () => marks.keys(),
  selected: () => null,
});

// The simulator's values from black to white. What is unwritten or not finite is red.
function shade(n) {
  const {numbers} = output.values.sim, isShown = at => output.state[at] !== UNWRITTEN && Number.isFinite(Number(numbers[at]));
  if (!output.range) {
    output.range = {low: Infinity, high: -Infinity};
    for (let at = 0; at < numbers.length; at++) if (isShown(at)) {
      output.range.low = Math.min(output.range.low, Number(numbers[at]));
      output.range.high = Math.max(output.range.high, Number(numbers[at]));
    }
  }
  const {low, high} = output.range;
  return isShown(n) ? Math.round(255 * (Number(numbers[n]) - low) / (high - low || 1)) * 0x010101 : stateColours[WRONG];
}

function select(n) {
  selected = n;
  map.refresh();
  const detail = detailOf(output, n), writer = writerOf(output, n), story = output.stories[n];
  const reads = writer < 0 ? [] : readsOf(writer), wanted = wantedFor(output, n);
  const facts = [["result", STATES[output.state[n]][0]]];
  for (const backend of ["reference", "sim", "cl"])
    if (detail >= 0 && backend in output.values && (backend === "reference" || output.state[n] !== UNWRITTEN))
      facts.push([backend, valueText(valuesOf(output, backend), detail)]);
  if (detail < 0) facts.push(["values", "left out, to keep the page small"]);
  else if (writer === NOT_LOGGED) facts.push(["work-item", "not logged"]);
  if (writer >= 0) {
    const {id, group} = workItem(writer), names = reads.slice(0, MOST_LISTED).map(runName);
    if (reads.length > MOST_LISTED) names.push(`and ${reads.length - MOST_LISTED} more`);
    facts.push(["work-item", tuple(id)], ["work-group", tuple(group)], ["written at", linkTo(data.sites[output.site[detail]])]);
    facts.push(["it read", names.join("\n") || (data.allReads ? "no argument" : "not logged")]);
  }
  if (wanted) facts.push(["wanted", nameOf(wanted.operand, wanted.element)]);
  $("element").textContent = nameOf(data.operands[output.operand], n);
  $("facts").replaceChildren(...facts.flatMap(([term, text]) => [make("dt", term), make("dd", text)]));
  $("story").hidden = !story;
  $("story").textContent = story?.text ?? "";
  if (inputs.length) showInput(chosenInput ?? likeliestInput(reads, wanted, story), reads, wanted, story);
}

function linkTo({label, id}) {
  const link = Object.assign(make("button", label), {className: "link"});
  link.onclick = () => $(id).scrollIntoView({block: "center"});
  return link;
}

// The input that says most about an element: one that the report names, or else the largest that was read.
function likeliestInput(reads, wanted, story) {
  const size = operand => operand.shape.reduce((a, b) => a * b, 1);
  const largest = accepts => inputs.filter(accepts).toSorted((a, b) => size(b) - size(a))[0];
  const named = list => largest(operand => story && Object.hasOwn(story[list], operand.name));
  return wanted?.operand ?? named("missing") ?? named("extra") ?? named("sources")
    ?? largest(operand => reads.some(read => read.operand === operand)) ?? input ?? inputs[0];
}

function showInput(operand, reads, wanted, story) {
  const meanings = new Map();
  for (const {element, count, stride} of reads.filter(read => read.operand === operand && read.element !== OUTSIDE))
    for (let step = 0; step < count; step++) meanings.set(element + step * stride, story ? "also read" : "read");
  for (const [list, meaning] of [["sources", "flowed in"], ["extra", "not in the reference"], ["missing", "left out"]])
    if (story && Object.hasOwn(story[list], operand.name))
      for (const n of story[list][operand.name]) meanings.set(n, meaning);
  if (wanted?.operand === operand) meanings.set(wanted.element, "wanted");
  marks = new Map(Array.from(meanings, ([n, meaning]) => [n, pixel(MARKS[meaning])]));
  const legend = Array.from(new Set(meanings.values()), meaning => make("span", swatch(MARKS[meaning]), meaning));
  $("input-title").replaceChildren(make("span", describe(operand)), ...legend);
  $("input").selectedIndex = inputs.indexOf(operand);
  if (operand !== input) inputMap.show((input = operand).shape);
  else if (marks.size && !inputMap.isFitted) inputMap.reveal(marks.keys().next().value);
  inputMap.redraw();
}

const nextFault = () => faults[lowerBound(faults, (selected ?? -1) + 1) % faults.length] ?? 0;

function showOutput(number) {
  output = data.outputs[number];
  const operand = data.operands[output.operand], {state} = output, counts = STATES.map(() => 0);
  for (let n = 0; n < state.length; n++) counts[state[n]]++;
  faults = new Int32Array(counts[WRONG] + counts[WRONG_ON_CL] + counts[UNWRITTEN]);
  for (let n = 0, found = 0; found < faults.length; n++) if (state[n] <= UNWRITTEN) faults[found++] = n;
  $("legend").replaceChildren(...STATES.flatMap(([name, colour], code) =>
    counts[code] ? [make("li", swatch(colour), `${counts[code].toLocaleString("en")} ${name}`)] : []));
  $("output-title").textContent = describe(operand);
  $("next").hidden = !faults.length;
  $("by-value").hidden = Boolean(output.detailed) || !output.values.sim.numbers;
  if (mode === "value" && $("by-value").hidden) setMode("state");
  const pairs = axisPairs(operand.shape);
  $("axes").replaceChildren(...pairs.map(([rows, columns]) => make("option", `axes ${rows} × ${columns}`)));
  $("axes").hidden = pairs.length < 2;
  $("axes").onchange = event => map.show(operand.shape, pairs[event.target.selectedIndex]);
  map.show(operand.shape);
  selected = null;
  setPinned(false);
  select(nextFault());
}

function setMode(chosen) {
  mode = chosen;
  for (const button of $("modes").children) button.ariaPressed = button.dataset.mode === mode;
  $("legend").hidden = mode !== "state";
  map.redraw();
}

function setPinned(isPinned) {
  $("unpin").hidden = !(pinned = isPinned);
}

function pin(n) {
  setPinned(true);
  select(n);
  map.reveal(n);
}

$("output").append(...data.outputs.map(({operand}) => make("option", data.operands[operand].name)));
$("output").onchange = event => showOutput(event.target.selectedIndex);
$("input").append(...inputs.map(({name}) => make("option", name)));
$("input").onchange = event => {
  chosenInput = inputs[event.target.selectedIndex];
  select(selected);
};
$("input-pane").hidden = !inputs.length;
for (const button of $("modes").children) button.onclick = () => setMode(button.dataset.mode);
$("next").onclick = () => pin(nextFault());
$("unpin").onclick = () => setPinned(false);
$("fit").onclick = () => [map, inputMap].forEach(one => one.fit());
$("in").onclick = () => map.zoom(2, ...map.centre(selected));
$("out").onclick = () => map.zoom(.5);
$("map").onpointermove = event => {
  const n = pinned || event.buttons ? null : map.elementAt(event.offsetX, event.offsetY);
  if (n !== null && n !== selected) select(n);
};
$("map").onclick = event => {
  const n = map.wasDragged ? null : map.elementAt(event.offsetX, event.offsetY);
  if (n === null) return;
  if (pinned && n === selected) setPinned(false); else pin(n);
};
$("map").onkeydown = event => {
  if (event.key === "Escape") setPinned(false);
  const step = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]}[event.key];
  if (!step) return;
  event.preventDefault();
  pin(map.tiling.neighbour(selected, ...step) ?? selected);
};
const firstFaulty = data.outputs.findIndex(({state}) => state.some(code => code <= UNWRITTEN));
showOutput($("output").selectedIndex = Math.max(0, firstFaulty));
document.body.dataset.ready = "";
