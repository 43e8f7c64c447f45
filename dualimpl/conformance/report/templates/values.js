// Reads the arrays that packing.py wrote, and prints their elements.
const TYPES = {
  int8: Int8Array, uint8: Uint8Array, int16: Int16Array, uint16: Uint16Array, int32: Int32Array, steps: Int32Array,
  uint32: Uint32Array, int64: BigInt64Array, uint64: BigUint64Array, float32: Float32Array, float64: Float64Array,
};

async function unpack(node) {
  if (node === null || typeof node !== "object") return node;
  if (typeof node.data !== "string") {
    for (const key of Object.keys(node)) node[key] = await unpack(node[key]);
    return node;
  }
  const text = atob(node.data), packed = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) packed[n] = text.charCodeAt(n);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const numbers = new TYPES[node.type](await new Response(stream).arrayBuffer());
  if (node.type === "steps") for (let n = 1; n < numbers.length; n++) numbers[n] += numbers[n - 1];
  return numbers;
}

// With `room`, a float loses digits until it fits that many characters, and then ends in an ellipsis.
function valueText(values, n, room = Infinity) {
  switch (values.kind) {
    case "struct":
      return `{${values.members.map(([name, member]) => `.${name} = ${valueText(member, n)}`).join(", ")}}`;
    case "lanes":
      return `(${Array.from({length: values.count}, (_, lane) => valueText(values.lanes, n * values.count + lane)).join(", ")})`;
    case "complex":
      return `${valueText(values.real, n)}${valueText(values.imaginary, n).replace(/^(?!-)/, "+")}j`;
  }
  const number = values.numbers[n];
  if (!values.kind.startsWith("float")) return String(number);
  let text = floatText(number, values.kind);
  for (let digits = 6; text.length > room && digits > 1; digits--) text = `${Number(number.toPrecision(digits))}…`;
  return text;
}

// The fewest digits that tell a float from its neighbours.
function floatText(number, kind) {
  if (Object.is(number, -0)) return "-0.0";
  if (!Number.isFinite(number)) return String(number).toLowerCase().replace("inity", "");
  const isSame = {
    float16: near => Math.abs(near - number) < 2 ** (Math.max(-14, Math.floor(Math.log2(Math.abs(near)))) - 11),
    float32: near => Math.fround(near) === number,
  }[kind];
  for (let digits = 1; isSame && digits <= 9; digits++)
    if (isSame(Number(number.toPrecision(digits)))) return String(Number(number.toPrecision(digits)));
  return String(number);
}

// The first place in sorted numbers that holds `wanted` or more.
function lowerBound(numbers, wanted) {
  let low = 0, high = numbers.length;
  while (low < high) {
    const middle = low + high >> 1;
    if (numbers[middle] < wanted) low = middle + 1; else high = middle;
  }
  return low;
}

function placeIn(numbers, wanted) {
  const place = lowerBound(numbers, wanted);
  return numbers[place] === wanted ? place : -1;
}
