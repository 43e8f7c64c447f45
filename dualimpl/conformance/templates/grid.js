// An array on a canvas. Its last two axes make a plane, and planes are laid out side by side.
const LONGEST_SIDE = 2048, LARGEST_CELL = 64, MARGIN = 12;

class Grid {
  // `paint` has colour(n) as 0xBBGGRR, isUrgent(n), label(n) and outlines(): [element, colour] pairs.
  constructor(canvas, paint) {
    Object.assign(this, {canvas, paint, count: 0});
    new ResizeObserver(() => this.fit()).observe(canvas);
    canvas.addEventListener("wheel", event => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.3 : 1 / 1.3, event.offsetX, event.offsetY);
    }, {passive: false});
    canvas.addEventListener("pointerdown", () => this.dragged = 0);
    canvas.addEventListener("pointermove", event => {
      if (!event.buttons) return;
      this.dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      this.left += event.movementX;
      this.top += event.movementY;
      this.redraw();
    });
  }

  show(shape, count) {
    const extents = shape.filter(extent => extent > 1);
    const wraps = extents.length < 2 || extents.at(-1) > LONGEST_SIDE;
    this.count = count;
    this.columns = wraps ? Math.min(count, 2 ** Math.max(3, Math.ceil(Math.log2(count) / 2))) || 1 : extents.at(-1);
    this.rows = wraps ? Math.ceil(count / this.columns) || 1 : Math.min(extents.at(-2), LONGEST_SIDE);
    this.gap = Math.max(.4, Math.min(this.rows, this.columns) / 16);
    this.fit();
  }

  fit() {
    if (!this.columns) return;
    const width = this.canvas.clientWidth - 2 * MARGIN, height = this.canvas.clientHeight - 2 * MARGIN;
    const planes = Math.ceil(this.count / (this.rows * this.columns)) || 1;
    const extent = across => [
      across * (this.columns + this.gap) - this.gap, Math.ceil(planes / across) * (this.rows + this.gap) - this.gap];
    this.cell = -Infinity;
    for (let across = 1; across <= Math.min(planes, LONGEST_SIDE); across++) {
      const [wide, high] = extent(across), cell = Math.min(width / wide, height / high, LARGEST_CELL);
      if (cell >= this.cell) Object.assign(this, {cell, across});
    }
    const [wide, high] = extent(this.across);
    this.left = MARGIN + (width - wide * this.cell) / 2;
    this.top = MARGIN + (height - high * this.cell) / 2;
    this.smallestCell = this.cell;
    this.redraw();
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    factor = Math.max(this.smallestCell, Math.min(2 * LARGEST_CELL, this.cell * factor)) / this.cell;
    this.left = x - (x - this.left) * factor;
    this.top = y - (y - this.top) * factor;
    this.cell *= factor;
    this.redraw();
  }

  reveal(n) {
    const [x, y] = this.corner(n), {clientWidth: width, clientHeight: height} = this.canvas;
    if (x >= 0 && y >= 0 && x + this.cell <= width && y + this.cell <= height) return;
    this.left += width / 2 - x;
    this.top += height / 2 - y;
    this.redraw();
  }

  corner(n) {
    const line = Math.floor(n / this.columns), plane = Math.floor(line / this.rows);
    const x = plane % this.across * (this.columns + this.gap) + n % this.columns;
    const y = Math.floor(plane / this.across) * (this.rows + this.gap) + line % this.rows;
    return [this.left + x * this.cell, this.top + y * this.cell];
  }

  elementAt(x, y) {
    const split = (pixels, extent) => {
      const cells = pixels / this.cell, tile = Math.floor(cells / (extent + this.gap));
      const within = Math.floor(cells - tile * (extent + this.gap));
      return tile >= 0 && within < extent ? [tile, within] : [NaN, NaN];
    };
    const [across, column] = split(x - this.left, this.columns), [down, row] = split(y - this.top, this.rows);
    const n = ((down * this.across + across) * this.rows + row) * this.columns + column;
    return across < this.across && n < this.count ? n : null;
  }

  // Cells are drawn once into an image, so that pointing at an element costs only its outline.
  redraw() {
    this.image = null;
    this.refresh();
  }

  refresh() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const {canvas} = this, scale = devicePixelRatio;
    if (!canvas.clientWidth) return;
    canvas.width = canvas.clientWidth * scale;
    canvas.height = canvas.clientHeight * scale;
    const context = canvas.getContext("2d");
    context.putImageData(this.image ??= this.cells(scale), 0, 0);
    context.scale(scale, scale);
    if (this.cell >= 20) this.labels(context);
    context.lineWidth = 2;
    const side = Math.max(this.cell - 1, 8), inset = (this.cell - 1 - side) / 2;
    for (const [n, colour] of this.paint.outlines()) {
      const [x, y] = this.corner(n);
      context.strokeStyle = colour;
      context.strokeRect(x + inset, y + inset, side, side);
    }
  }

  visible(visit) {
    const {clientWidth: width, clientHeight: height} = this.canvas, {cell, columns} = this;
    for (let start = 0; start < this.count; start += columns) {
      const [x, y] = this.corner(start);
      if (y + cell < 0 || y > height) continue;
      const end = Math.min(columns, this.count - start, (width - x) / cell);
      for (let column = Math.max(0, Math.floor(-x / cell)); column < end; column++)
        visit(start + column, x + column * cell, y);
    }
  }

  // Urgent cells come last and are never thinner than three pixels: one fault in a million still shows.
  cells(scale) {
    const {width, height} = this.canvas, image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer), seam = this.cell >= 7 ? scale : 0;
    const fill = (n, x, y, least) => {
      const colour = 0xff000000 | this.paint.colour(n), left = Math.round(x * scale), top = Math.round(y * scale);
      const right = Math.min(width, Math.max(left + least, Math.round((x + this.cell) * scale - seam)));
      const bottom = Math.min(height, Math.max(top + least, Math.round((y + this.cell) * scale - seam)));
      for (let row = Math.max(0, top); row < bottom; row++)
        for (let column = Math.max(0, left); column < right; column++) pixels[row * width + column] = colour;
    };
    this.visible((n, x, y) => fill(n, x, y, 1));
    if (this.cell < 3) this.visible((n, x, y) => this.paint.isUrgent(n) && fill(n, x, y, Math.round(3 * scale)));
    return image;
  }

  labels(context) {
    const size = Math.min(14, this.cell / 2.3), room = Math.floor((this.cell - 3) / (size * .61));
    context.font = `${size}px ${getComputedStyle(this.canvas).getPropertyValue("--mono")}`;
    context.textAlign = "center";
    context.textBaseline = "middle";
    this.visible((n, x, y) => {
      const text = this.paint.label(n), green = this.paint.colour(n) >> 8 & 255;
      context.fillStyle = green < 130 ? "#fff" : "#1c2330";
      if (text.length <= room) context.fillText(text, x + this.cell / 2 - .5, y + this.cell / 2);
    });
  }
}
