// An array on a canvas that can be moved and zoomed. Drawing takes time for each pixel, not for each element.
const LARGEST_CELL = 64, MARGIN = 12, SMALLEST_MARK = 3, SNAP = 5;

class ArrayCanvas {
  // `paint` has colour(n) as 0xBBGGRR, label(n), selected(), and marked(): the elements that must stay visible.
  constructor(canvas, paint) {
    Object.assign(this, {canvas, paint, dragged: 0});
    new ResizeObserver(() => this.isFitted ? this.fit() : this.redraw()).observe(canvas);
    canvas.addEventListener("wheel", event => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.3 : 1 / 1.3, event.offsetX, event.offsetY);
    }, {passive: false});
    canvas.addEventListener("pointerdown", () => this.dragged = 0);
    canvas.addEventListener("pointermove", event => {
      if (!event.buttons) return;
      this.dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      if (this.wasDragged) this.move(event.movementX, event.movementY);
    });
  }

  get wasDragged() {
    return this.dragged > 4;
  }

  show(shape, axes = axisPairs(shape)[0]) {
    this.tiling = new Tiling(shape, axes);
    this.fit();
  }

  fit() {
    if (!this.tiling) return;
    const width = this.canvas.clientWidth - 2 * MARGIN, height = this.canvas.clientHeight - 2 * MARGIN;
    this.cell = this.smallestCell = this.tiling.arrange(width, height, LARGEST_CELL);
    const [wide, high] = this.tiling.extent();
    this.left = MARGIN + (width - wide * this.cell) / 2;
    this.top = MARGIN + (height - high * this.cell) / 2;
    this.isFitted = true;
    this.redraw();
  }

  move(right, down) {
    this.left += right;
    this.top += down;
    this.isFitted = false;
    this.redraw();
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    factor = Math.min(2 * LARGEST_CELL, this.cell * factor) / this.cell;
    if (this.cell * factor <= this.smallestCell) return this.fit();
    this.cell *= factor;
    this.move((x - this.left) * (1 - factor), (y - this.top) * (1 - factor));
  }

  // Bring an element to the middle, unless it can be seen already.
  reveal(n) {
    const [x, y] = this.centre(n), {clientWidth: width, clientHeight: height} = this.canvas, reach = this.cell / 2;
    if (x < reach || y < reach || x > width - reach || y > height - reach) this.move(width / 2 - x, height / 2 - y);
  }

  centre(n) {
    const [x, y] = this.tiling.corner(n);
    return [this.left + (x + .5) * this.cell, this.top + (y + .5) * this.cell];
  }

  // The element that is drawn at a point. Where cells are tiny, a marked one close by comes first.
  elementAt(x, y) {
    const {image, elements, marks} = this.drawn ??= this.cells(), scale = devicePixelRatio;
    const column = Math.floor(x * scale), row = Math.floor(y * scale), reach = Math.round(SNAP * scale);
    let found = elements[row * image.width + column] ?? -1, least = Infinity;
    for (let down = -reach; marks && down <= reach; down++)
      for (let right = -reach; right <= reach; right++) {
        const pixel = (row + down) * image.width + column + right, distance = Math.hypot(right, down);
        if (marks[pixel] && distance < least) [found, least] = [elements[pixel], distance];
      }
    return found < 0 ? null : found;
  }

  // Cells are drawn once into an image, so that pointing at an element costs only its outline.
  redraw() {
    this.drawn = null;
    this.refresh();
  }

  refresh() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const {canvas} = this;
    if (!canvas.clientWidth || !this.tiling) return;
    const {image, visible} = this.drawn ??= this.cells();
    Object.assign(canvas, {width: image.width, height: image.height});
    const context = canvas.getContext("2d");
    context.putImageData(image, 0, 0);
    context.scale(devicePixelRatio, devicePixelRatio);
    this.labels(context, visible);
    const selected = this.paint.selected();
    if (selected === null) return;
    // White around black shows on any colour, in either theme.
    const [x, y] = this.centre(selected), side = Math.max(this.cell - 1, 10);
    for (const [colour, width] of [["#fff", 5], ["#000", 2]]) {
      Object.assign(context, {strokeStyle: colour, lineWidth: width});
      context.strokeRect(x - (side + 1) / 2, y - (side + 1) / 2, side, side);
    }
  }

  // For each pixel along one side: which tile and which cell of it, and whether it is the line between cells.
  ruler(pixels, start, cells) {
    const pitch = cells + this.tiling.gap, scale = devicePixelRatio;
    return Array.from({length: pixels}, (_, pixel) => {
      const place = ((pixel + .5) / scale - start) / this.cell, tile = Math.floor(place / pitch), within = place - tile * pitch;
      return {tile, cell: tile < 0 ? Infinity : Math.floor(within), isSeam: this.cell >= 7 && (1 - within % 1) * this.cell < 1.001};
    });
  }

  cells() {
    const {tiling, paint, canvas} = this, scale = devicePixelRatio;
    const width = Math.round(canvas.clientWidth * scale), height = Math.round(canvas.clientHeight * scale);
    const image = new ImageData(width, height), pixels = new Uint32Array(image.data.buffer);
    const elements = new Int32Array(width * height).fill(-1), visible = new Set();
    const columns = this.ruler(width, this.left, tiling.columns);
    this.ruler(height, this.top, tiling.rows).forEach((row, y) => {
      let tile, tileColumn, n, colour;
      for (let x = 0; x < width && row.cell < tiling.rows; x++) {
        const column = columns[x];
        if (column.cell >= tiling.columns || column.tile >= tiling.across) continue;
        if (column.tile !== tileColumn) tile = tiling.tile(row.tile * tiling.across + (tileColumn = column.tile));
        if (row.cell >= tile.rows || column.cell >= tile.columns) continue;
        const here = tile.first + row.cell * tiling.down.stride + column.cell * tiling.along.stride;
        if (here !== n) {
          colour = 0xff000000 | paint.colour(n = here);
          if (this.cell >= 20) visible.add(n);
        }
        elements[y * width + x] = n;
        if (!row.isSeam && !column.isSeam) pixels[y * width + x] = colour;
      }
    });
    const drawn = {image, elements, visible, marks: null};
    if (this.cell < SMALLEST_MARK) this.enlargeMarks(drawn, pixels);
    return drawn;
  }

  // Marked cells are never thinner than three pixels: one fault in millions still shows.
  enlargeMarks(drawn, pixels) {
    const {width, height} = drawn.image, scale = devicePixelRatio, side = Math.round(SMALLEST_MARK * scale);
    const {tiling} = this, samePixel = Math.min(1 / this.cell, tiling.columns / 64) * tiling.along.stride;
    drawn.marks = new Uint8Array(width * height);
    let last = -Infinity;
    for (const n of this.paint.marked()) {
      if (n > last && n - last < samePixel && (n - last) % tiling.along.stride === 0) continue;
      const [x, y] = this.centre(last = n), colour = 0xff000000 | this.paint.colour(n);
      const left = Math.round(x * scale - side / 2), top = Math.round(y * scale - side / 2);
      for (let row = Math.max(0, top); row < Math.min(height, top + side); row++)
        for (let column = Math.max(0, left); column < Math.min(width, left + side); column++) {
          const pixel = row * width + column;
          pixels[pixel] = colour;
          drawn.elements[pixel] = n;
          drawn.marks[pixel] = 1;
        }
    }
  }

  labels(context, visible) {
    const size = Math.min(14, this.cell / 2.3), room = Math.floor((this.cell - 3) / (size * .61));
    context.font = `${size}px ${getComputedStyle(this.canvas).getPropertyValue("--mono")}`;
    context.textAlign = "center";
    context.textBaseline = "middle";
    for (const n of visible) {
      const text = this.paint.label(n, room), [x, y] = this.centre(n);
      context.fillStyle = (this.paint.colour(n) >> 8 & 255) < 130 ? "#fff" : "#1c2330";
      if (text.length <= room) context.fillText(text, x - .5, y);
    }
  }
}
