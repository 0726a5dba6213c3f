// The rows of the browser. Each is drawn afresh from positions, whatever has changed.

import { Feed, clamp, element, lengthText, number, probabilityText, rangeText } from "./basics.js";
import { settings, threeDigits } from "./basics.js";
import { goTo, search, state } from "./state.js";

const [INK, SOFT, FAINT, GENE] = ["#1d2430", "#566070", "#8c96a5", "#33415c"];
const FONT = "11px system-ui, sans-serif";
const LANE = 15;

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
    const [left, right] = [start, end].map((base) => clamp(Math.round(this.x(base)), -20, this.width + 20));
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
    for (let x = left - (left % 8); x < right + height; x += 8) this.line(stripe, [x, 0], [x - height, height]);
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

class Row {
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
    return this.targets.filter((it) => distance(it) < 6).sort((a, b) => distance(a) - distance(b))[0];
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

function named(text) {
  const words = text.split(/(?<=[_./])/).flatMap((word) => [word, element("wbr", {})]);
  return element("span", { className: "name", title: text }, ...words);
}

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
    for (let position = Math.ceil((plot.start + 0.5) / step) * step; position <= plot.end; position += step) {
      const [x, text] = [Math.round(plot.x(position - 0.5)) + 0.5, number(position)];
      const half = plot.measure(text) / 2;
      plot.line(FAINT, [x, 16], [x, 22]);
      if (x > half && x < plot.width - half) plot.text(text, x, 9, SOFT, "center");
    }
  }
}

// A row that asks the server, and marks every part of the view for which it has no answer.
class FedRow extends Row {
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
    const isUsable = answer && asked.contig === wanted.contig && coarseness(asked) <= 4.1 * coarseness(wanted);
    this.element.dataset.state = isBusy ? "loading" : fault ? "failed" : "drawn";
    if (fault) {
      this.targets = [{ left: 0, right: plot.width, tip: fault }];
      plot.hatch(plot.start, plot.end, [`Not loaded: ${fault}`, "Not loaded"], ["#fdecea", "#efbdb7", "#8a1c12"]);
      return;
    }
    if (isUsable) this.paint(plot, answer, asked);
    const missing = isUsable ? [[plot.start, asked.start], [asked.end, plot.end]] : [[plot.start, plot.end]];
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
    Object.assign(plot.pen, { font: `600 ${size}px ui-monospace, "DejaVu Sans Mono", monospace`, textAlign: "center" });
    for (let base = Math.floor(plot.start); base < plot.end; base++) {
      const letter = bases[base - start];
      if (!letter) continue;
      plot.pen.fillStyle = settings.base_colours[letter] ?? FAINT;
      if (plot.scale < 3) plot.box(base, base + 1, 4, 10, plot.pen.fillStyle);
      else plot.pen.fillText(letter, plot.x(base + 0.5), 10, plot.scale);
    }
  }
}

const NAME_GAP = 8;
const holdsName = ({ from, to, room }) => to - from >= room + 8;

function withName(bar, side) {
  return { ...bar, side, low: bar.from - (side === "left") * bar.room, high: bar.to + (side === "right") * bar.room };
}

// Genes, or the user's peaks. Each takes the first lane that has room for it and its name.
export class Intervals extends FedRow {
  paint(plot, { covered, intervals, stretches, beside }) {
    if (stretches) {
      for (const stretch of stretches) plot.box(...stretch, plot.height / 2 - 5, 10, GENE);
      return;
    }
    if (!covered) return plot.hatch(plot.start, plot.end, [`The file has nothing on ${state.view.contig}`]);
    const shown = intervals.filter((it) => plot.shows(it));
    const lanes = Math.floor(plot.height / LANE);
    const bars = shown.map((interval) => {
      const [left, right] = plot.edges(interval.start, interval.end, 2);
      const room = interval.name ? plot.measure(interval.name) + 8 : 0;
      return { interval, from: Math.max(left, 0), to: Math.min(right, plot.width), room };
    });
    const placed = this.packWithNames(bars, lanes, plot.width) ?? this.spread(bars, lanes, plot.width);
    placed.forEach((it) => this.paintOne(plot, it));
    if (beside && !shown.length) this.paintNearest(plot, [...intervals, ...beside]);
  }

  // Return null if the lanes cannot hold every name.
  packWithNames(bars, lanes, width) {
    const reach = new Array(lanes).fill(-Infinity);
    const placed = [];
    for (const bar of bars) {
      const one = withName(bar, holdsName(bar) ? "on" : bar.to + bar.room > width ? "left" : "right");
      const lane = reach.findIndex((it) => it + NAME_GAP <= one.low);
      if (lane < 0) return null;
      reach[lane] = one.high;
      placed.push({ ...one, lane });
    }
    return placed;
  }

  // Share the bars out over the lanes, and name those that have room to their right.
  spread(bars, lanes, width) {
    const reach = new Array(lanes).fill(-Infinity);
    const byLane = reach.map(() => []);
    for (const bar of bars) {
      const lane = reach.indexOf(Math.min(...reach));
      byLane[lane].push({ ...bar, lane });
      const isLong = !holdsName(bar) && bar.to - bar.from > 8; // long genes get the first claim
      reach[lane] = Math.max(reach[lane], bar.to + isLong * (bar.room + NAME_GAP));
    }
    return byLane.flatMap((its) => its.map((bar, at) => {
      const free = (its[at + 1]?.from ?? width + NAME_GAP) - bar.to;
      const isCovered = free < 0 || its.slice(0, at).some((other) => other.to > bar.from);
      return withName(bar, isCovered ? null : holdsName(bar) ? "on" : free >= bar.room + NAME_GAP ? "right" : null);
    }));
  }

  paintOne(plot, { interval, from, to, low, high, room, lane, side }) {
    const { name, start, end, strand } = interval;
    const y = LANE * lane + LANE / 2 + 1;
    const middle = (from + to) / 2;
    plot.box(start, end, y - 5.5, 11, GENE, 2);
    for (let x = from + 6; strand && x < to - 3; x += 22) {
      if (side !== "on" || Math.abs(x - middle) > room / 2 + 2) plot.chevron(x, y, strand, "#c9d2e0");
    }
    if (side === "on") plot.text(name, middle, y + 0.5, "white", "center");
    if (side === "left") plot.text(name, from - 3, y + 0.5, INK, "right");
    if (side === "right") plot.text(name, to + 3, y + 0.5, INK);
    const place = { ...state.view, start, end };
    const tip = `${name}\n${rangeText(place)}${["  − strand", "", "  + strand"][strand + 1]}`.trim();
    const choose = () => goTo(place, Math.max(1.4 * (end - start), 150));
    this.targets.push({ left: low, right: high, top: y - 6, bottom: y + 6, tip, choose });
  }

  paintNearest(plot, genes) {
    const before = genes.filter((it) => it.end <= plot.start).sort((a, b) => b.end - a.end)[0];
    const after = genes.find((it) => it.start >= plot.end);
    for (const gene of [before, after].filter(Boolean)) {
      const isBefore = gene === before;
      const away = `${gene.name}, ${lengthText(Math.ceil(isBefore ? plot.start - gene.end : gene.start - plot.end))}`;
      const text = isBefore ? `‹ ${away}` : `${away} ›`;
      const left = isBefore ? 6 : plot.width - 6 - plot.measure(text);
      plot.text(text, left, plot.height / 2, "#005a9c");
      const both = { ...state.view, start: Math.min(gene.start, plot.start), end: Math.max(gene.end, plot.end) };
      const choose = () => goTo(both, 1.2 * (both.end - both.start));
      this.targets.push({ left, right: left + plot.measure(text), tip: `Zoom out to ${gene.name}`, choose });
    }
    if (plot.width > 560) plot.text("No gene in this range", plot.width / 2, plot.height / 2, FAINT, "center");
  }
}

export class NoGenes extends Row {
  constructor() {
    super("genes", 18, named("Genes"));
  }

  draw() {
    const plot = this.begin();
    plot.text("This genome's genes are not known: give --genes", plot.width / 2, 9, FAINT, "center");
  }
}

export const genesRow = (redraw) =>
  settings.has_genes ? new Intervals({ name: "genes" }, redraw, "genes", 3 * LANE + 2, named("Genes")) : new NoGenes();

// The user's bigWig, which is scaled to the highest value in view.
class Signal extends FedRow {
  paint(plot, { covered, values }, { start, end }) {
    if (!covered) return plot.hatch(plot.start, plot.end, [`The file has nothing on ${state.view.contig}`]);
    const step = (end - start) / values.length;
    const bars = values
      .map((value, at) => ({ value, start: start + at * step, end: start + (at + 1) * step }))
      .filter((bar) => bar.value !== null && plot.shows(bar));
    const low = bars.reduce((least, { value }) => Math.min(least, value), 0);
    const high = bars.reduce((most, { value }) => Math.max(most, value), 0);
    const y = (value) => plot.height - ((plot.height - 13) * (value - low)) / (high - low || 1);
    for (const bar of bars) plot.box(bar.start, bar.end, y(0), y(bar.value) - y(0), "#6b7789");
    plot.text(bars.length ? `${threeDigits(low)} to ${threeDigits(high)}` : "No value in this range", 4, 7);
    this.valueAt = (x) => values[Math.floor((plot.start + x / plot.scale - start) / step)];
  }

  targetAt(x, y) {
    const value = this.feed.answer && this.valueAt?.(x);
    return typeof value === "number" ? { tip: threeDigits(value) } : super.targetAt(x, y);
  }
}

export function userRow({ name, is_signal }, track, redraw, closer) {
  const [kind, height] = is_signal ? [Signal, 44] : [Intervals, 2 * LANE + 2];
  return new kind({ name: "track", track }, redraw, "own", height, named(name), closer);
}

// A factor's track from 0 to 1, and its peaks in a lane below.
export class FactorRow extends FedRow {
  constructor(factor, colour, redraw, ...label) {
    super({ name: "factor", track: factor.number }, redraw, "factor", 32, ...label);
    Object.assign(this, { factor, colour });
    this.element.style.setProperty("--colour", colour);
    this.axis = element("div", { className: "axis", hidden: true }, element("span", {}, "1"), element("span", {}, "0"));
    this.label.append(this.axis);
  }

  paint(plot, { profile, peaks, unscanned, unscored }) {
    const isTall = plot.height > 50;
    const lane = isTall ? 13 : 9;
    const top = profile ? plot.height - lane - 2 : (plot.height - lane) / 2;
    const y = (share) => top - 2 - share * (top - 4);
    this.axis.hidden = !(profile && isTall);
    if (profile) this.paintCutOff(plot, Math.round(y(this.factor.threshold)) + 0.5);
    for (const range of unscored) plot.hatch(...range, ["No score: N in the DNA, or a contig's end", "No score"]);
    for (const range of unscanned) plot.hatch(...range, ["Not scanned"]);
    if (profile) this.paintProfile(plot, profile, y);
    const shown = peaks.filter((it) => plot.shows(it));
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
    pen.strokeStyle = indirect || !isWide ? this.colour : `color-mix(in srgb, ${this.colour} 45%, white)`;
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
