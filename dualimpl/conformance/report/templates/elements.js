// What the page knows of one element: its name, its writer, and the inputs that have to do with it.
const NOBODY = -1, NOT_LOGGED = -2, OUTSIDE = -1;
const tuple = numbers => `(${numbers.join(", ")})`;

function indexOf(operand, n) {
  const index = [];
  for (const extent of operand.shape.toReversed()) {
    index.unshift(n % extent);
    n = Math.floor(n / extent);
  }
  return index;
}

const subscript = (operand, index) => index.length ? `${operand.name}[${index.join(", ")}]` : operand.name;
const nameOf = (operand, n) => subscript(operand, indexOf(operand, n));

// A run of reads as a slice if it lies along one axis, and otherwise by its two ends.
function runName({operand, element, count, stride}) {
  if (element === OUTSIDE) return `outside ${operand.name}`;
  if (count === 1) return nameOf(operand, element);
  const [first, second, last] = [0, 1, count - 1].map(step => indexOf(operand, element + step * stride));
  const axes = [...first.keys()].filter(axis => first[axis] !== last[axis] || first[axis] !== second[axis]);
  if (axes.length > 1)
    return `${subscript(operand, first)} ${count > 2 ? "to" : "and"} ${subscript(operand, last)}${count > 2 ? ` (${count})` : ""}`;
  const [axis] = axes, step = second[axis] - first[axis];
  return subscript(operand, first.with(axis, `${first[axis]}:${last[axis] + 1}${step > 1 ? `:${step}` : ""}`));
}

function workItem(number) {
  const launch = data.launches.findLast(launch => launch.first <= number), id = [], group = [];
  let rest = number - launch.first, groupNumber = 0, groups = 1;
  launch.size.forEach((extent, axis) => {
    id.push(rest % extent + (launch.offset?.[axis] ?? 0));
    group.push(Math.floor(rest % extent / launch.local[axis]));
    groupNumber += groups * group[axis];
    groups *= Math.ceil(extent / launch.local[axis]);
    rest = Math.floor(rest / extent);
  });
  return {id, group, groupNumber};
}

function readsOf(item) {
  const {reads} = data, runs = [];
  for (let row = lowerBound(reads.item, item); reads.item[row] === item; row++)
    runs.push({operand: data.operands[reads.operand[row]], element: reads.element[row], count: reads.count[row], stride: reads.stride[row]});
  return runs;
}

// An element's place among those whose values and writers the page holds, or -1.
const detailOf = (output, n) => output.detailed ? placeIn(output.detailed, n) : n;
const writerOf = (output, n) => output.writer[detailOf(output, n)] ?? NOT_LOGGED;
const valuesOf = (output, backend) => output.values[backend] ?? output.values.sim;

// Where the value that belongs in an element lies in an input, if that is known.
function wantedFor(output, n) {
  for (const {operand, elements, places} of output.wanted) {
    const place = placeIn(elements, n);
    if (place >= 0) return {operand: data.operands[operand], element: places[place]};
  }
  return null;
}
