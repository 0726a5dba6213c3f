// The rows of the browser. Each is drawn afresh from positions, whatever has changed.

import {
  Feed,
  breakable,
  clamp,
  element,
  lengthText,
  number,
  probabilityText,
  settings,
} from "./basics.js";
import { FAINT, INK, Plot, SOFT } from "./plot.js";
import { goTo, search, state } from "./state.js";

export class Row {
  targets = []; // what can be pointed at, with its box in pixels

  constructor(kind, height, ...label) {
    this.canvas = element("canvas", { row: this });
    this.label = element("div", { className: "label" }, ...label);
    this.element = element("div", { className: `row ${kind}` }, this.label, this.canvas);
    this.height = height;
  }

  set height(pixels) {
    this.element.style.setProperty("--height", `${pixels}px`);
  }

  // Return the nearest target that is within a finger's reach.
  targetAt(x, y) {
    const distance = ({ left, right, top = y, bottom = y }) =>
      Math.max(left - x, x - right, 0) + 3 * Math.max(top - y, y - bottom, 0);
    return this.targets
      .filter((it) => distance(it) < 6)
      .sort((a, b) => distance(a) - distance(b))[0];
  }

  begin() {
    const plot = new Plot(this.canvas, state.view);
    const { site, mark, view } = state;
    this.targets = [];
    if (site?.contig === view.contig) {
      plot.box(site.start, site.end, 0, plot.height, "#fffae6", 7);
      if (site.motif) plot.box(site.motif.start, site.motif.end, 0, plot.height, "#ffefb0");
    }
    if (mark?.contig === view.contig) plot.box(mark.start, mark.end, 0, plot.height, "#d5e8fa");
    return plot;
  }
}

export const named = (text) =>
  element("span", { className: "name", title: text }, ...breakable(text));

export class Ruler extends Row {
  selection = null;

  constructor() {
    super("ruler", 22);
  }

  draw() {
    const plot = this.begin();
    const widest = plot.measure(number(Math.round(plot.end))) + 16;
    const least = Math.max(widest / plot.scale, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((times) => times * power).find((it) => it >= least);
    if (this.selection) plot.box(...this.selection, 0, plot.height, "#b9d8f3");
    for (
      let position = Math.ceil((plot.start + 0.5) / step) * step;
      position <= plot.end;
      position += step
    ) {
      const [x, text] = [Math.round(plot.x(position - 0.5)) + 0.5, number(position)];
      const half = plot.measure(text) / 2;
      plot.line(FAINT, [x, 16], [x, 22]);
      if (x > half && x < plot.width - half) plot.text(text, x, 9, SOFT, "center");
    }
  }
}

// A row that asks the server, and marks every part of the view for which it has no answer.
export class FedRow extends Row {
  constructor(source, redraw, ...row) {
    super(...row);
    this.source = source;
    this.feed = new Feed(source.name, redraw);
  }

  // Ask for round numbers, with room on each side, so that a short drag needs no new answer.
  question(plot) {
    const { contig, start, end, length } = state.view;
    const unit = 2 ** Math.floor(Math.log2(end - start));
    const margin = Math.max(unit / 4, 1);
    const first = Math.max((Math.floor(start / margin) - 1) * margin, 0);
    const last = Math.min((Math.ceil(end / margin) + 1) * margin, length);
    const columns = clamp(Math.ceil(((last - first) / unit) * plot.width), 1, 2 ** 14);
    return { track: this.source.track ?? 0, contig, start: first, end: last, columns };
  }

  draw() {
    const plot = this.begin();
    const wanted = this.question(plot);
    this.feed.want(wanted);
    const { asked, answer, fault, isBusy } = this.feed;
    const coarseness = ({ start, end, columns }) => (end - start) / columns;
    const isUsable =
      answer && asked.contig === wanted.contig && coarseness(asked) <= 4.1 * coarseness(wanted);
    this.element.dataset.state = isBusy ? "loading" : fault ? "failed" : "drawn";
    if (fault) {
      this.targets = [{ left: 0, right: plot.width, tip: fault }];
      plot.hatch(
        plot.start,
        plot.end,
        [`Not loaded: ${fault}`, "Not loaded"],
        ["#fdecea", "#efbdb7", "#8a1c12"],
      );
      return;
    }
    if (isUsable) this.paint(plot, answer, asked);
    const missing = isUsable
      ? [
          [plot.start, asked.start],
          [asked.end, plot.end],
        ]
      : [[plot.start, plot.end]];
    for (const range of missing) plot.hatch(...range, ["Loading…"], ["#f5f7fa", "#f5f7fa", SOFT]);
  }
}

export class Overview extends FedRow {
  constructor(redraw) {
    super({ name: "reference" }, redraw, "overview", 18, named(""));
  }

  draw() {
    const { contig, length, start, end } = state.view;
    const plot = new Plot(this.canvas, { start: 0, end: length });
    Object.assign(this.label.firstChild, { textContent: contig, title: contig });
    this.feed.want({ contig, start: 0, end: length, columns: 300 });
    if (this.feed.asked?.contig === contig && this.feed.answer) {
      plot.box(0, length, 0, plot.height, "#b4c4d8");
      for (const gap of this.feed.answer.unscanned) plot.hatch(...gap);
      plot.pen.clearRect(0, 0, plot.width, 5);
      plot.pen.clearRect(0, 14, plot.width, 4);
    }
    const [left, right] = plot.edges(start, end, 3);
    Object.assign(plot.pen, { strokeStyle: "#c2281d", lineWidth: 2 });
    plot.pen.strokeRect(left + 1, 3, right - left - 2, 13);
  }

  targetAt(x) {
    const { length, start, end } = state.view;
    const base = Math.floor((length * x) / this.canvas.clientWidth);
    const choose = () => goTo({ ...state.view, start: base, end: base }, end - start);
    return { tip: `Go to ${lengthText(base)} of ${lengthText(length)}`, choose };
  }
}

export class Bases extends FedRow {
  constructor(redraw) {
    super({ name: "reference" }, redraw, "bases", 18, named("DNA"));
  }

  paint(plot, { bases }, { start }) {
    if (!bases || plot.scale < 1) {
      plot.text("Zoom in, or click a peak, to read the DNA", plot.width / 2, 9, FAINT, "center");
      return;
    }
    const size = clamp(plot.scale * 1.9, 10, 14);
    Object.assign(plot.pen, {
      font: `600 ${size}px ui-monospace, "DejaVu Sans Mono", monospace`,
      textAlign: "center",
    });
    for (let base = Math.floor(plot.start); base < plot.end; base++) {
      const letter = bases[base - start];
      if (!letter) continue;
      plot.pen.fillStyle = settings.base_colours[letter] ?? FAINT;
      if (plot.scale < 3) plot.box(base, base + 1, 4, 10, plot.pen.fillStyle);
      else plot.pen.fillText(letter, plot.x(base + 0.5), 10, plot.scale);
    }
  }
}

// A factor's track from 0 to 1, and its peaks in a lane below.
export class FactorRow extends FedRow {
  constructor(factor, colour, redraw, ...label) {
    super({ name: "factor", track: factor.number }, redraw, "factor", 32, ...label);
    Object.assign(this, { factor, colour });
    this.element.style.setProperty("--colour", colour);
    this.axis = element(
      "div",
      { className: "axis", hidden: true },
      element("span", {}, "1"),
      element("span", {}, "0"),
    );
    this.label.append(this.axis);
  }

  paint(plot, { profile, peaks, unscanned, unscored }) {
    const isTall = plot.height > 50;
    const lane = isTall ? 13 : 9;
    const top = profile ? plot.height - lane - 2 : (plot.height - lane) / 2;
    const y = (share) => top - 2 - share * (top - 4);
    this.axis.hidden = !(profile && isTall);
    if (profile) this.paintCutOff(plot, Math.round(y(this.factor.threshold)) + 0.5);
    for (const range of unscored)
      plot.hatch(...range, ["No score: N in the DNA, or a contig's end", "No score"]);
    for (const range of unscanned) plot.hatch(...range, ["Not scanned"]);
    if (profile) this.paintProfile(plot, profile, y);
    const shown = peaks.filter((it) => plot.shows(it));
    const isInView = ([start, end]) => plot.shows({ start, end });
    if (!profile && !shown.length && ![...unscanned, ...unscored].some(isInView)) {
      plot.text(
        "No peak here. The scan kept no track.",
        plot.width / 2,
        plot.height / 2,
        FAINT,
        "center",
      );
    }
    const edges = shown.map(({ start, end }) => plot.edges(start, end, 3));
    shown.forEach((peak, at) => {
      const [left, right] = edges[at];
      this.paintPeak(plot, peak, left, right, top, lane);
      const text = probabilityText(peak.probability) + (peak.indirect ? " indirect" : "");
      // A number stands to the right of its peak, and only where no other could be meant.
      const isAlone = right - left > 14 || left - (edges[at - 1]?.[1] ?? -Infinity) > 10;
      const hasRoom = (edges[at + 1]?.[0] ?? plot.width + 20) - right > plot.measure(text) + 26;
      if (isAlone && hasRoom) plot.text(text, right + 3, top + lane / 2 + 0.5, INK);
      const tip = `${peak.name}\nProbability ${probabilityText(peak.probability)}`;
      this.targets.push({ left, right, tip, choose: () => search(peak.name) });
    });
  }

  paintCutOff(plot, y) {
    plot.pen.setLineDash([2, 4]);
    plot.line("#56607077", [0, y], [plot.width, y]);
    plot.pen.setLineDash([]);
  }

  paintProfile(plot, { start, step, heights }, y) {
    const { pen } = plot;
    const tallest = new Map(); // by pixel, since a see-through colour would darken where bars overlap
    heights.forEach((height, at) => {
      const [left, right] = plot.edges(start + at * step, start + (at + 1) * step);
      for (let x = left; x < right; x++) tallest.set(x, Math.max(tallest.get(x) ?? -1, height));
    });
    pen.fillStyle = this.colour;
    pen.globalAlpha = plot.scale > 0.2 ? 0.7 : 1;
    pen.beginPath();
    for (const [x, height] of tallest) {
      if (height >= 0) pen.rect(x, y(height / 1000), 1, y(0) + 0.5 - y(height / 1000));
    }
    pen.fill();
    pen.globalAlpha = 1;
  }

  paintPeak(plot, { motif, strand: hasStrand, indirect }, left, right, top, height) {
    const { pen } = plot;
    const isWide = right - left > 14;
    const inset = isWide ? 2 : 0;
    const bar = [left + 0.5, top + inset + 0.5, right - left - 1, height - 2 * inset - 1];
    pen.strokeStyle =
      indirect || !isWide ? this.colour : `color-mix(in srgb, ${this.colour} 45%, white)`;
    pen.fillStyle = indirect ? "white" : pen.strokeStyle;
    pen.fillRect(...bar);
    pen.strokeRect(...bar);
    if (!motif || !isWide) return;
    plot.box(motif.start, motif.end, top, height, indirect ? FAINT : this.colour, 2);
    const [from, to] = plot.edges(motif.start, motif.end);
    const isNamed = to - from > 64 && height > 10;
    if (isNamed) plot.text("motif", (from + to) / 2, top + height / 2 + 0.5, "white", "center");
    const strand = motif.is_reversed ? -1 : 1;
    const arrows = isNamed ? [from + 8, to - 8] : to - from > 8 ? [(from + to) / 2] : [];
    if (hasStrand) arrows.forEach((x) => plot.chevron(x, top + height / 2, strand, "white"));
  }
}
