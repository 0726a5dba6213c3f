// The rows that stand beside the predictions: the genes, and the user's own tracks.

import { lengthText, rangeText, settings, threeDigits } from "./basics.js";
import { FAINT, INK } from "./plot.js";
import { FedRow, Row, named } from "./rows.js";
import { goTo, state } from "./state.js";

const GENE = "#33415c";
const LANE = 15;
const NAME_GAP = 8;
const holdsName = ({ from, to, room }) => to - from >= room + 8;

function withName(bar, side) {
  return {
    ...bar,
    side,
    low: bar.from - (side === "left") * bar.room,
    high: bar.to + (side === "right") * bar.room,
  };
}

// Genes, or the user's peaks. Each takes the first lane that has room for it and its name.
class Intervals extends FedRow {
  paint(plot, { covered, intervals, stretches, beside }) {
    if (stretches) {
      for (const stretch of stretches) plot.box(...stretch, plot.height / 2 - 5, 10, GENE);
      return;
    }
    if (!covered)
      return plot.hatch(plot.start, plot.end, [`The file has nothing on ${state.view.contig}`]);
    const shown = intervals.filter((it) => plot.shows(it));
    const lanes = Math.floor(plot.height / LANE);
    const bars = shown.map((interval) => {
      const [left, right] = plot.edges(interval.start, interval.end, 2);
      const room = interval.name ? plot.measure(interval.name) + 8 : 0;
      return { interval, from: Math.max(left, 0), to: Math.min(right, plot.width), room };
    });
    const placed =
      this.packWithNames(bars, lanes, plot.width) ?? this.spread(bars, lanes, plot.width);
    placed.forEach((it) => this.paintOne(plot, it));
    if (beside && !shown.length) this.paintNearest(plot, [...intervals, ...beside]);
  }

  // Return null if the lanes cannot hold every name.
  packWithNames(bars, lanes, width) {
    const reach = new Array(lanes).fill(-Infinity);
    const placed = [];
    for (const bar of bars) {
      const one = withName(
        bar,
        holdsName(bar) ? "on" : bar.to + bar.room > width ? "left" : "right",
      );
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
    return byLane.flatMap((its) =>
      its.map((bar, at) => {
        const free = (its[at + 1]?.from ?? width + NAME_GAP) - bar.to;
        const isCovered = free < 0 || its.slice(0, at).some((other) => other.to > bar.from);
        return withName(
          bar,
          isCovered ? null : holdsName(bar) ? "on" : free >= bar.room + NAME_GAP ? "right" : null,
        );
      }),
    );
  }

  paintOne(plot, { interval, from, to, low, high, room, lane, side }) {
    const { name, start, end, strand } = interval;
    const y = LANE * lane + LANE / 2 + 1;
    const middle = (from + to) / 2;
    plot.box(start, end, y - 6.5, 13, GENE, 2);
    for (let x = from + 6; strand && x < to - 3; x += 22) {
      if (side !== "on" || Math.abs(x - middle) > room / 2 + 2)
        plot.chevron(x, y, strand, "#c9d2e0");
    }
    if (side === "on") plot.text(name, middle, y, "white", "center");
    if (side === "left") plot.text(name, from - 3, y + 0.5, INK, "right");
    if (side === "right") plot.text(name, to + 3, y + 0.5, INK);
    const place = { ...state.view, start, end };
    const tip =
      `${name}\n${rangeText(place)}${["  − strand", "", "  + strand"][strand + 1]}`.trim();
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
      const both = {
        ...state.view,
        start: Math.min(gene.start, plot.start),
        end: Math.max(gene.end, plot.end),
      };
      const choose = () => goTo(both, 1.2 * (both.end - both.start));
      this.targets.push({
        left,
        right: left + plot.measure(text),
        tip: `Zoom out to ${gene.name}`,
        choose,
      });
    }
    if (plot.width > 560)
      plot.text("No gene in this range", plot.width / 2, plot.height / 2, FAINT, "center");
  }
}

class NoGenes extends Row {
  constructor() {
    super("genes", 18, named("Genes"));
  }

  draw() {
    const plot = this.begin();
    plot.text(
      "This genome's genes are not known: give --genes",
      plot.width / 2,
      9,
      FAINT,
      "center",
    );
  }
}

export const genesRow = (redraw) =>
  settings.has_genes
    ? new Intervals({ name: "genes" }, redraw, "genes", 3 * LANE + 2, named("Genes"))
    : new NoGenes();

// The user's bigWig, which is scaled to the highest value in view.
class Signal extends FedRow {
  paint(plot, { covered, values }, { start, end }) {
    if (!covered)
      return plot.hatch(plot.start, plot.end, [`The file has nothing on ${state.view.contig}`]);
    const step = (end - start) / values.length;
    const bars = values
      .map((value, at) => ({ value, start: start + at * step, end: start + (at + 1) * step }))
      .filter((bar) => bar.value !== null && plot.shows(bar));
    const low = bars.reduce((least, { value }) => Math.min(least, value), 0);
    const high = bars.reduce((most, { value }) => Math.max(most, value), 0);
    const y = (value) => plot.height - ((plot.height - 13) * (value - low)) / (high - low || 1);
    for (const bar of bars) plot.box(bar.start, bar.end, y(0), y(bar.value) - y(0), "#6b7789");
    plot.text(
      bars.length ? `${threeDigits(low)} to ${threeDigits(high)}` : "No value in this range",
      4,
      7,
    );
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
