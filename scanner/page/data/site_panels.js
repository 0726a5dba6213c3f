// The chosen site, and the list of a factor's best sites.

import {
  Feed,
  byId,
  counted,
  element,
  lengthText,
  number,
  probabilityText,
  rangeText,
  settings,
  strandText,
  threeDigits,
} from "./basics.js";
import { Plot } from "./plot.js";
import { closeSite, goTo, search, state, wholeBases } from "./state.js";

const SEQUENCE_ALONE =
  " The explanation leaves out the open chromatin, so its probability differs.";

function dna({ bases, first_base: first, motif, logo }) {
  if (!motif) return element("div", { className: "dna" }, bases);
  const [from, to] = [motif.start - first, motif.end - first];
  const letters = [...bases.slice(from, to)].map((it) =>
    element("span", { style: `color: ${settings.base_colours[it]}` }, it),
  );
  const picture =
    logo &&
    element("img", {
      src: `data:image/svg+xml,${encodeURIComponent(logo)}`,
      alt: "The motif's logo",
    });
  const match = element(
    "div",
    { className: "match", style: `width: ${13 * (to - from)}px` },
    picture,
    element("div", {}, ...letters),
  );
  return element("div", { className: "dna" }, bases.slice(0, from), match, bases.slice(to));
}

function verdict({ motif, logo, indirect }, { name, binds_dna, has_motif }) {
  const kind = indirect
    ? `ChIP-seq may find ${name} here, but this is not one of its own sites. `
    : "";
  if (motif) {
    const turned =
      motif.is_reversed && logo ? " It lies on the − strand, so its logo is turned round." : "";
    return `${kind}The peak's DNA, with ${motif.is_weak ? "a weak" : "the"} match of the motif marked.${turned}`;
  }
  if (!binds_dna)
    return `${kind}${name} does not bind DNA itself. See “Factors here” for what may bring it.`;
  return (
    kind + (has_motif ? "The peak holds no good match of the motif." : "The model names no motif.")
  );
}

export function showSite(site) {
  byId("site").hidden = !site;
  if (!site) return;
  const factor = settings.factors[site.factor];
  const neighbour = (name, text, title) =>
    element("button", { disabled: !name, title, onclick: () => search(name) }, text);
  const explanation = {
    className: "primary",
    href: `explanation?${new URLSearchParams({ site: site.name })}`,
    target: "_blank",
    title: "Opens in a new tab, after a few seconds",
  };
  const facts = [
    site.name,
    rangeText(site),
    site.strand ? `${strandText(site.strand)} strand` : "no strand",
    `logit ${site.logit.toFixed(2)}`,
    `rank ${number(site.rank)} of ${number(site.of)}`,
  ];
  const title = `${factor.name} ${site.indirect ? "indirect peak" : "site"}`;
  const hadFocus = byId("site").contains(document.activeElement) && document.activeElement.title;
  byId("site").replaceChildren(
    element(
      "div",
      { className: "top" },
      element(
        "h2",
        {},
        title,
        element("span", {}, `, probability ${probabilityText(site.probability)}`),
      ),
      element("a", explanation, "Explain this site"),
      neighbour(site.previous, "‹ Previous", `The previous peak of ${factor.name}`),
      neighbour(site.next, "Next ›", `The next peak of ${factor.name}`),
      element("button", { className: "close", "aria-label": "Close", onclick: closeSite }, "×"),
    ),
    element("p", { className: "note" }, facts.join(" · ")),
    dna(site),
    element(
      "p",
      { className: "note" },
      verdict(site, factor),
      settings.has_cell_type && SEQUENCE_ALONE,
    ),
  );
  [...byId("site").querySelectorAll("button")].find((it) => it.title === hadFocus)?.focus();
}

export class BestSites {
  feed = new Feed("best", () => this.#list());

  constructor() {
    const byName = [...settings.factors].sort((a, b) =>
      a.name.localeCompare(b.name, "en", { numeric: true }),
    );
    byId("factor").append(
      ...byName.map(({ name, number }) => element("option", { value: number }, name)),
    );
    byId("factor").onchange = byId("scope").onchange = () => this.update();
    this.choose(settings.factors[0]);
  }

  choose(factor) {
    byId("factor").value = factor.number;
  }

  update() {
    const track = byId("factor").value;
    const facts = settings.factors[track].record;
    byId("model-record").replaceChildren(
      ...facts.flatMap(([name, it]) => [element("dt", {}, name), element("dd", {}, it)]),
    );
    if (byId("best").hidden) return;
    this.feed.want({ track, ...(byId("scope").value === "view" && wholeBases(state.view)) });
    this.#mark();
  }

  #mark() {
    byId("peaks").ariaBusy = byId("best-note").ariaBusy = this.feed.isBusy;
    for (const row of byId("peaks").tBodies[0].rows)
      row.classList.toggle("current", row.title === state.site?.name);
  }

  #list() {
    const { answer, asked, fault } = this.feed;
    const { name, threshold } = settings.factors[asked.track];
    const { count, peaks, density } = answer ?? { peaks: [] };
    const where = asked.contig ? "in the scanned part of this range" : "in the scan";
    byId("best-note").classList.toggle("warning", Boolean(fault));
    byId("best-note").textContent = fault
      ? `Not loaded: ${fault}.`
      : `${name} has ${counted(count, "peak")} ${where}, at a probability of ${threeDigits(threshold)} or more. ` +
        (count > peaks.length
          ? `These are the best ${peaks.length}.`
          : count
            ? ""
            : "A lower --threshold may show some.");
    const rows = peaks.map((peak) => {
      const place = element(
        "button",
        { className: "plain" },
        `${peak.contig}:${number(peak.summit + 1)}`,
      );
      const cells = [
        [place],
        [strandText(peak.strand)],
        [peak.indirect && element("small", {}, "indirect "), probabilityText(peak.probability)],
      ];
      return element(
        "tr",
        { title: peak.name, onclick: () => search(peak.name) },
        ...cells.map((it) => element("td", {}, ...it)),
      );
    });
    byId("peaks").hidden = !rows.length;
    byId("peaks").tBodies[0].replaceChildren(...rows);
    byId("along").hidden = !density || !count;
    if (density) drawDensity(density);
    this.#mark();
  }
}

let densityObserver = null;

function drawDensity({ rows, bin, contigs }) {
  const highest = Math.max(...rows.flatMap((row) => row.counts));
  byId("density-note").textContent =
    `Up to ${number(highest)} in each ${lengthText(bin)}` +
    (contigs > rows.length
      ? `, on the longest ${rows.length} of ${number(contigs)} contigs.`
      : ".");
  const inOrder = [...rows].sort((a, b) =>
    a.contig.localeCompare(b.contig, "en", { numeric: true }),
  );
  const canvases = inOrder.map(({ contig, length, counts }) => {
    const onclick = ({ offsetX, target }) => {
      const start = bin * Math.floor((length * offsetX) / target.clientWidth / bin);
      goTo({ contig, length, start, end: start + bin }, 3 * bin);
    };
    const title = `${counted(
      counts.reduce((sum, count) => sum + count),
      "peak",
    )} on ${contig}`;
    return element("canvas", {
      title,
      onclick,
      style: `width: ${(100 * length) / rows[0].length}%`,
    });
  });
  byId("density").replaceChildren(
    ...inOrder.flatMap(({ contig }, at) => [element("span", {}, contig), canvases[at]]),
  );
  const draw = () =>
    inOrder.forEach(({ length, counts, unscanned }, at) => {
      if (!canvases[at].clientWidth) return;
      const plot = new Plot(canvases[at], { start: 0, end: length });
      for (const gap of unscanned) plot.hatch(...gap, ["Not scanned"]);
      counts.forEach((count, x) =>
        plot.box(
          x * bin,
          (x + 1) * bin,
          plot.height,
          -Math.ceil((plot.height * count) / highest),
          "#33415c",
        ),
      );
    });
  densityObserver?.disconnect();
  densityObserver = new ResizeObserver(draw); // it has no width until its tab is opened
  densityObserver.observe(byId("density"));
}
