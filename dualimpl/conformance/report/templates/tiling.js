// Where an array's elements go on a plane, in cells. Two axes make an image, and there is one image for each
// index along the others. Images lie side by side as tiles, and a very thin one is cut into several.
const THINNEST = 32, LONGEST_UNCUT = 512, MOST_CHANNELS = 4;

// The axes that could make the image, as [rows, columns]. The likeliest pair comes first.
function axisPairs(shape) {
  const axes = [...shape.keys()].filter(axis => shape[axis] > 1);
  if (axes.length < 2) return [[null, axes[0] ?? null]];
  const pairs = axes.flatMap((rows, n) => axes.slice(n + 1).map(columns => [rows, columns])).reverse();
  const [height, width, last] = axes.slice(-3).map(axis => shape[axis]);
  if (last <= MOST_CHANNELS && height > last && width > last) {
    const image = pairs.findIndex(([rows, columns]) => rows === axes.at(-3) && columns === axes.at(-2));
    pairs.unshift(...pairs.splice(image, 1));
  }
  return pairs;
}

class Tiling {
  constructor(shape, [rowAxis, columnAxis]) {
    const strides = shape.map((_, axis) => shape.slice(axis + 1).reduce((a, b) => a * b, 1));
    const axisOf = axis => ({extent: shape[axis] ?? 1, stride: strides[axis] ?? 1});
    this.down = axisOf(rowAxis);
    this.along = axisOf(columnAxis);
    this.others = [...shape.keys()].filter(axis => axis !== rowAxis && axis !== columnAxis).map(axisOf).reverse();
    const height = this.down.extent, width = this.along.extent;
    this.isList = rowAxis === null;
    const side = 2 ** Math.max(3, Math.ceil(Math.log2(height * width) / 2));
    const cut = (length, breadth) => length > LONGEST_UNCUT && length > THINNEST * breadth ? side : length;
    this.rows = cut(height, width);
    this.columns = this.isList ? Math.min(width, side) : cut(width, height);
    this.isTall = this.rows < height;
    this.pieces = Math.ceil(height / this.rows) * Math.ceil(width / this.columns);
    this.tiles = this.pieces * this.others.reduce((count, axis) => count * axis.extent, 1);
    this.gap = this.isList ? 0 : Math.max(.4, Math.min(this.rows, this.columns) / 16);
    this.across = 1;
  }

  // Choose how many tiles go in a row so that the cells are largest, and return their size.
  arrange(width, height, largest) {
    let best = {cell: -Infinity};
    for (let across = 1; across <= (this.isList ? 1 : Math.min(this.tiles, 1 << 14)); across++) {
      this.across = across;
      const [wide, high] = this.extent(), cell = Math.min(width / wide, height / high, largest);
      if (cell >= best.cell) best = {cell, across};
    }
    this.across = best.across;
    return best.cell;
  }

  extent() {
    const {across, gap} = this;
    return [across * (this.columns + gap) - gap, Math.ceil(this.tiles / across) * (this.rows + gap) - gap];
  }

  // A tile's first element, and how many rows and columns it has.
  tile(number) {
    if (!(number < this.tiles)) return {first: 0, rows: 0, columns: 0};
    const piece = number % this.pieces, {down, along} = this;
    const row = this.isTall ? piece * this.rows : 0, column = this.isTall ? 0 : piece * this.columns;
    let rest = Math.floor(number / this.pieces), first = row * down.stride + column * along.stride;
    for (const {extent, stride} of this.others) {
      first += rest % extent * stride;
      rest = Math.floor(rest / extent);
    }
    return {first, rows: Math.min(this.rows, down.extent - row), columns: Math.min(this.columns, along.extent - column)};
  }

  corner(n) {
    const indexAlong = ({extent, stride}) => Math.floor(n / stride) % extent;
    const row = indexAlong(this.down), column = indexAlong(this.along);
    const image = this.others.reduceRight((number, axis) => number * axis.extent + indexAlong(axis), 0);
    const tile = image * this.pieces + Math.floor(row / this.rows) + Math.floor(column / this.columns);
    return [
      tile % this.across * (this.columns + this.gap) + column % this.columns,
      Math.floor(tile / this.across) * (this.rows + this.gap) + row % this.rows];
  }

  // The element some columns and rows away in the same image, or null.
  neighbour(n, right, down) {
    const [axis, step] = this.isList ? [this.along, right + down * this.columns] : right ? [this.along, right] : [this.down, down];
    const index = Math.floor(n / axis.stride) % axis.extent + step;
    return index >= 0 && index < axis.extent ? n + step * axis.stride : null;
  }
}
