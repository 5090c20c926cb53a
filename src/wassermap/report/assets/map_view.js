// The picture: where each sample falls on a canvas, and drawing it there.
const MOST_RINGS = 500;
const MOST_STACKS = 3000; // the largest in sight are drawn larger...
const MOST_COUNTS = 150; // ...and these with their count

class MapView {
  constructor(coordinates) {
    this.coordinates = coordinates;
    this.n = coordinates[0].length;
    [this.x, this.y, this.z] = [0, 1, 2].map(() => new Float32Array(this.n));
  }

  // `axes` are two or three of the coordinates.
  show(axes) {
    const columns = axes.map((axis) => this.coordinates[axis]);
    const ends = columns.map((column) => [Math.min, Math.max].map((end) => column.reduce((a, b) => end(a, b))));
    this.points = columns.map((column, k) => Float32Array.from(column, (value) => value - (ends[k][0] + ends[k][1]) / 2));
    this.isSolid = axes.length === 3;
    this.extent = ends.map(([low, high]) => high - low || 1);
    if (this.isSolid) {
      const [a, b, c] = this.points;
      this.extent.fill(2 * a.reduce((most, _, row) => Math.max(most, Math.hypot(a[row], b[row], c[row])), 0.5));
    }
    [this.yaw, this.pitch] = this.isSolid ? [0.4, 0.3] : [0, 0];
    this.showAll();
  }

  showAll() {
    this.zoom = 1;
    this.centre = [0, 0];
  }

  project(width, height) {
    this.size = [width, height];
    this.scale = this.zoom * Math.min((width - 36) / this.extent[0], (height - 36) / this.extent[1]);
    const [a, b, c] = this.points;
    const [cosYaw, sinYaw, cosPitch, sinPitch] = [this.yaw, this.pitch].flatMap((t) => [Math.cos(t), Math.sin(t)]);
    for (let row = 0; row < this.n; row++) {
      const third = c ? c[row] : 0;
      const forward = third * cosYaw - a[row] * sinYaw;
      this.x[row] = width / 2 + this.scale * (a[row] * cosYaw + third * sinYaw - this.centre[0]);
      this.y[row] = height / 2 - this.scale * (b[row] * cosPitch - forward * sinPitch - this.centre[1]);
      this.z[row] = (forward * cosPitch + b[row] * sinPitch) / this.extent[0] + 0.5;
    }
  }

  move(right, down) {
    this.centre = [this.centre[0] - right / this.scale, this.centre[1] + down / this.scale];
  }

  turn(right, down) {
    this.yaw += right / 150;
    this.pitch = Math.max(-1.57, Math.min(1.57, this.pitch + down / 150));
  }

  zoomAt(factor, x = this.size[0] / 2, y = this.size[1] / 2) {
    factor = Math.max(0.5, Math.min(2000, this.zoom * factor)) / this.zoom;
    this.move((this.size[0] / 2 - x) * (1 - 1 / factor), (this.size[1] / 2 - y) * (1 - 1 / factor));
    this.zoom *= factor;
    this.scale *= factor;
  }

  isInSight(row, margin = 0) {
    return Math.min(this.x[row], this.y[row], this.size[0] - this.x[row], this.size[1] - this.y[row]) >= margin;
  }

  bringIntoSight(rows) {
    this.project(...this.size); // a zoom may not have been drawn yet
    if (rows.every((row) => this.isInSight(row, 16))) return;
    if (rows.length > 1) this.showAll();
    else this.move(this.size[0] / 2 - this.x[rows[0]], this.size[1] / 2 - this.y[rows[0]]);
  }

  nearest(rows, x, y, reach) {
    let [best, least] = [null, reach ** 2];
    for (const row of rows) {
      const squared = (this.x[row] - x) ** 2 + (this.y[row] - y) ** 2;
      if (squared <= least) [best, least] = [row, squared];
    }
    return best;
  }

  // A point is inside if an odd number of edges cross its line of pixels to its left.
  inside(rows, polygon) {
    const crossings = Array.from({ length: Math.ceil(this.size[1]) + 1 }, () => []);
    polygon.forEach(([x0, y0], k) => {
      const [x1, y1] = polygon.at(k - 1);
      for (let y = Math.ceil(Math.min(y0, y1)); y < Math.max(y0, y1); y++) {
        crossings[y]?.push(x0 + ((x1 - x0) * (y - y0)) / (y1 - y0));
      }
    });
    const isOdd = (row) => crossings[Math.round(this.y[row])].reduce((odd, x) => odd !== x < this.x[row], false);
    return rows.filter((row) => this.isInSight(row) && isOdd(row));
  }

  // `scene` has the `rows` in drawing order, their `colours`, who `isSelected`, `stacks` of equal
  // samples, and `rings`. The canvas gets `ratio` pixels for each unit of the projection.
  paint(canvas, scene, ratio) {
    [canvas.width, canvas.height] = this.size.map((side) => Math.max(Math.round(side * ratio), 1));
    const context = canvas.getContext("2d");
    const image = context.createImageData(canvas.width, canvas.height);
    image.data.fill(255);
    const radius = Math.min(scene.markerSize * this.zoom ** 0.35, 12) / 2;
    const rows = this.isSolid ? this.backToFront(scene.rows) : scene.rows;
    const { isSelected } = scene;
    if (isSelected) this.stamp(image, rows.filter((row) => !isSelected[row]), scene.colours, radius, ratio, 0.85);
    if (isSelected) for (let at = 0; at < image.data.length; at++) image.data[at] = 192 + (image.data[at] >> 2);
    this.stamp(image, isSelected ? rows.filter((row) => isSelected[row]) : rows, scene.colours, radius, ratio, 0.85);
    context.putImageData(image, 0, 0);
    context.scale(ratio, ratio);
    if (this.isSolid) this.drawAxes(context, scene.axisNames);
    this.drawStacks(context, scene, radius);
    for (const [ringed, colour] of scene.rings) {
      Object.assign(context, { strokeStyle: colour, lineWidth: 2 });
      for (const row of ringed.filter((row) => this.isInSight(row)).slice(0, MOST_RINGS)) {
        context.beginPath();
        context.arc(this.x[row], this.y[row], radius + 4, 0, 7);
        context.stroke();
      }
    }
  }

  backToFront(rows) {
    const slices = Array.from({ length: 129 }, () => []);
    for (const row of rows) slices[Math.round(Math.max(0, Math.min(1, this.z[row])) * 128)].push(row);
    return slices.flat();
  }

  // Blending pixels here is some tens of times as fast as a path for each point, and needs no WebGL.
  stamp({ data: pixels, width, height }, rows, colours, radius, ratio, opacity) {
    const reach = Math.ceil(radius * ratio);
    const disc = [];
    for (let dy = -reach; dy <= reach; dy++) {
      for (let dx = -reach; dx <= reach; dx++) {
        const cover = Math.min(radius * ratio + 0.5 - Math.hypot(dx, dy), 1);
        if (cover > 0) disc.push(4 * (dy * width + dx), Math.round(256 * cover * opacity));
      }
    }
    for (const row of rows) {
      const x = Math.round(this.x[row] * ratio);
      const y = Math.round(this.y[row] * ratio);
      if (x < reach || y < reach || x >= width - reach || y >= height - reach) continue;
      const [red, green, blue] = [colours[row] >> 16, (colours[row] >> 8) & 255, colours[row] & 255];
      for (let k = 0; k < disc.length; k += 2) {
        const at = 4 * (y * width + x) + disc[k];
        pixels[at] += ((red - pixels[at]) * disc[k + 1]) >> 8;
        pixels[at + 1] += ((green - pixels[at + 1]) * disc[k + 1]) >> 8;
        pixels[at + 2] += ((blue - pixels[at + 2]) * disc[k + 1]) >> 8;
      }
    }
  }

  drawStacks(context, { stacks, colours, isSelected }, radius) {
    Object.assign(context, { font: `600 12px ${getComputedStyle(document.body).fontFamily}`, textBaseline: "middle" });
    const shown = stacks.filter(([row]) => this.isInSight(row)).slice(0, MOST_STACKS);
    for (let k = shown.length - 1; k >= 0; k--) {
      const [row] = shown[k];
      const grown = Math.min(radius * shown[k].length ** 0.25 + 0.5, 15);
      context.globalAlpha = isSelected && !isSelected[row] ? 0.25 : 1;
      Object.assign(context, { fillStyle: hex(colours[row]), strokeStyle: "#fff", lineWidth: 1 });
      context.beginPath();
      context.arc(this.x[row], this.y[row], grown, 0, 7);
      context.fill();
      context.stroke();
      if (k >= MOST_COUNTS) continue;
      const label = [`×${counted(shown[k].length)}`, this.x[row] + grown + 2, this.y[row]];
      label[1] = Math.min(label[1], this.size[0] - context.measureText(label[0]).width - 2);
      Object.assign(context, { fillStyle: "#1d2430", lineWidth: 3 });
      context.strokeText(...label);
      context.fillText(...label);
    }
    context.globalAlpha = 1;
  }

  drawAxes(context, names) {
    const [x, y] = [44, this.size[1] - 44];
    const [cos, sin, tilt] = [Math.cos(this.yaw), Math.sin(this.yaw), Math.sin(this.pitch)];
    Object.assign(context, { strokeStyle: "#5b6574", fillStyle: "#5b6574", font: "12px sans-serif" });
    [[cos, sin * tilt], [0, Math.cos(this.pitch)], [sin, -cos * tilt]].forEach(([right, up], k) => {
      context.beginPath();
      context.moveTo(x, y);
      context.lineTo(x + 26 * right, y - 26 * up);
      context.stroke();
      context.fillText(names[k], x + 34 * right - 3, y - 34 * up + 4);
    });
  }
}
