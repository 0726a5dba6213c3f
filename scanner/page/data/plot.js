// Drawing on a canvas by position in the genome.

import { clamp } from "./basics.js";

export const [INK, SOFT, FAINT] = ["#1d2430", "#566070", "#8c96a5"];
const FONT = "11px system-ui, sans-serif";

// A canvas's pen, in CSS pixels, with the view's scale.
export class Plot {
  constructor(canvas, { start, end }) {
    const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    Object.assign(canvas, { width: Math.round(width * ratio), height: Math.round(height * ratio) });
    const pen = canvas.getContext("2d");
    pen.scale(canvas.width / width, canvas.height / height);
    Object.assign(pen, { font: FONT, textBaseline: "middle" });
    Object.assign(this, { pen, width, height, start, end, scale: width / (end - start) });
  }

  x(base) {
    return (base - this.start) * this.scale;
  }

  // Return the left and right edge of a range: on whole pixels, and at least `least` apart.
  edges(start, end, least = 1) {
    const [left, right] = [start, end].map((base) =>
      clamp(Math.round(this.x(base)), -20, this.width + 20),
    );
    const missing = Math.max(least - (right - left), 0);
    return [left - Math.floor(missing / 2), right + Math.ceil(missing / 2)];
  }

  shows({ start, end }) {
    return start < this.end && end > this.start;
  }

  box(start, end, top, height, colour, least = 1) {
    const [left, right] = this.edges(start, end, least);
    this.pen.fillStyle = colour;
    this.pen.fillRect(left, top, right - left, height);
  }

  measure(text) {
    return this.pen.measureText(text).width;
  }

  text(text, x, y, colour = SOFT, align = "left") {
    Object.assign(this.pen, { fillStyle: colour, textAlign: align });
    this.pen.fillText(text, x, y);
  }

  line(colour, ...points) {
    this.pen.strokeStyle = colour;
    this.pen.beginPath();
    points.forEach(([x, y]) => this.pen.lineTo(x, y));
    this.pen.stroke();
  }

  chevron(x, y, strand, colour) {
    this.line(colour, [x - 1.5 * strand, y - 3], [x + 1.5 * strand, y], [x - 1.5 * strand, y + 3]);
  }

  // Cover a range of which nothing is known, and say why with the first reason that fits.
  hatch(start, end, reasons = [], [ground, stripe, ink] = ["#eceef2", "#c6ccd6", SOFT]) {
    if (start >= end || !this.shows({ start, end })) return;
    const { pen, height } = this;
    const [left, right] = this.edges(Math.max(start, this.start), Math.min(end, this.end));
    pen.save();
    pen.beginPath();
    pen.rect(left, 0, right - left, height);
    pen.clip();
    this.box(start, end, 0, height, ground);
    for (let x = left - (left % 8); x < right + height; x += 8)
      this.line(stripe, [x, 0], [x - height, height]);
    const reason = reasons.find((text) => this.measure(text) + 12 < right - left);
    if (reason) {
      const [middle, width] = [(left + right) / 2, this.measure(reason) + 10];
      pen.fillStyle = ground;
      pen.fillRect(middle - width / 2, height / 2 - 8, width, 16);
      this.text(reason, middle, height / 2, ink, "center");
    }
    pen.restore();
  }
}
