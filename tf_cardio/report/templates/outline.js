// The contours of one image's labels, along the edges of its pixels.

// The label values inside each contour, as bits, and its colour in the style sheet. Atria are dashed.
const ATRIA = 0b110000;
const CONTOURS = [[0b100000, "--rv"], [0b10000, "--lv"], [0b1000, "--rv"], [0b0110, "--wall"], [0b0010, "--lv"]]
  .map(([bits, name]) => ({ bits, isDashed: Boolean(bits & ATRIA), colour: getComputedStyle(document.documentElement).getPropertyValue(name) }));

function outline(labels, columns, rows, bits) {
  const isInside = (x, y) => x >= 0 && y >= 0 && x < columns && y < rows && (bits >> labels[y * columns + x]) & 1;
  const isTraced = new Uint8Array(labels.length), path = new Path2D();
  for (let start = 0; start < labels.length; start++) {
    let x = start % columns, y = (start - x) / columns, dx = 1, dy = 0;
    if (!labels[start] || isTraced[start] || !isInside(x, y) || isInside(x, y - 1)) continue;
    // From this pixel's top edge, with the inside on the right hand, until it comes round.
    const middles = [];
    do {
      if (dx === 1) isTraced[y * columns + x] = 1;
      middles.push([x + (1 + dy) / 2, y + (1 - dx) / 2]);
      if (!isInside(x + dx, y + dy)) [dx, dy] = [-dy, dx];
      else if (!isInside(x + dx + dy, y + dy - dx)) [x, y] = [x + dx, y + dy];
      else [x, y, dx, dy] = [x + dx + dy, y + dy - dx, dy, -dx];
    } while (y * columns + x !== start || dx !== 1);
    // Rounding the steps off moves the line by less than half a pixel.
    middles.forEach((_, i) => {
      const near = (k) => [1, 2, 3, 2, 1].reduce((sum, weight, j) => sum + weight * middles.at((i + j - 2) % middles.length)[k], 0) / 9;
      path[i ? "lineTo" : "moveTo"](near(0), near(1));
    });
    path.closePath();
  }
  return path;
}
