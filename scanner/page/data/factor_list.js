// “Factors here”: those with a peak in view, the strongest first and grouped by family.

import {
  Feed,
  byId,
  counted,
  element,
  lengthText,
  number,
  probabilityText,
  settings,
} from "./basics.js";
import { goTo, showFactors, state, toggleFactor, toggleTrack, wholeBases } from "./state.js";

const COFACTORS = "Do not bind DNA themselves";
const HINT =
  "Each shows its best probability and, after ×, its number of peaks. Click one for its track.";
const MEMBERS_AT_FIRST = 3;
const TOP_FAMILIES = 8;
const plain = (text) => text.toUpperCase().replace(/[^\p{L}\p{N}]/gu, "");

export class FactorList {
  feed = new Feed("here", () => this.#received());
  #unfolded = new Set();
  #colourOf;

  constructor(colourOf) {
    this.#colourOf = colourOf;
    byId("factor-tools").hidden = settings.factors.length === 1;
    byId("filter").oninput = () => this.#list();
    byId("filter").onkeydown = ({ key }) => {
      if (key !== "Enter") return;
      const named = settings.factors.find(
        ({ name }) => plain(name) === plain(byId("filter").value),
      );
      byId("families")
        .querySelector(named ? `[data-factor="${named.number}"]` : "[data-factor]")
        ?.click();
    };
    byId("hide-all").onclick = () => showFactors([]);
    byId("show-strongest").onclick = () =>
      showFactors(
        this.#families()
          .slice(0, TOP_FAMILIES)
          .map(([, [best]]) => best.factor),
      );
    byId("own-tracks").hidden = !settings.tracks.length;
    byId("own-tracks").lastChild.append(
      ...settings.tracks.map(({ name }) =>
        element(
          "button",
          { value: name, style: "--colour: #566070", onclick: () => toggleTrack(name) },
          name,
        ),
      ),
    );
  }

  update() {
    this.feed.want(wholeBases(state.view));
    this.#mark();
  }

  #received() {
    this.#list();
    if (!this.feed.answer?.unread.length) return;
    clearTimeout(this.again);
    this.again = setTimeout(() => {
      this.feed.expire();
      this.feed.want(wholeBases(state.view));
    }, 700);
  }

  #mark() {
    byId("families").ariaBusy = byId("here-note").ariaBusy = this.feed.isBusy;
    for (const chip of byId("families").querySelectorAll("[data-factor]")) {
      const colour = this.#colourOf(settings.factors[chip.dataset.factor]);
      chip.setAttribute("aria-pressed", Boolean(colour));
      chip.style.setProperty("--colour", colour ?? "");
    }
    for (const chip of byId("own-tracks").lastChild.children) {
      chip.setAttribute("aria-pressed", !state.hiddenTracks.has(chip.value));
    }
  }

  #isSought({ name, aliases, family }) {
    const sought = plain(byId("filter").value);
    return [name, ...aliases, family ?? ""].some((it) => plain(it).includes(sought));
  }

  // Return pairs of a family and its members. Cofactors come last: they cannot be why a site binds.
  #families() {
    const families = new Map();
    for (const found of this.feed.answer?.factors ?? []) {
      const factor = settings.factors[found.factor];
      const family = factor.binds_dna ? (factor.family ?? factor.name) : COFACTORS;
      if (this.#isSought(factor))
        families.set(family, [...(families.get(family) ?? []), { ...found, factor }]);
    }
    return [...families].sort(([a], [b]) => (a === COFACTORS) - (b === COFACTORS));
  }

  #chip({ factor, probability, sites, indirect }) {
    const figures =
      sites &&
      ` ${probabilityText(probability)}${indirect ? " (indirect)" : ""}${sites > 1 ? ` ×${number(sites)}` : ""}`;
    const best = sites
      ? `${counted(sites, "peak")} here, the best with a probability of ${probabilityText(probability)}. `
      : "";
    const properties = {
      "data-factor": factor.number,
      className: indirect ? "indirect" : "",
      title: `${best}Click to show or hide the track.`,
      onclick: () => toggleFactor(factor),
    };
    return element(
      "button",
      properties,
      element("b", {}, factor.name),
      figures && element("span", {}, figures),
    );
  }

  #unfolder(key, text) {
    const onclick = () => {
      this.#unfolded.add(key);
      this.#list();
    };
    return element("button", { className: "more", onclick }, text);
  }

  #group(title, members, atFirst) {
    const isWhole =
      this.#unfolded.has(title) || byId("filter").value || members.length <= atFirst + 1;
    const shown = isWhole ? members : members.slice(0, atFirst);
    const more =
      !isWhole &&
      this.#unfolder(
        title,
        atFirst ? `${members.length - atFirst} more` : `List all ${number(members.length)}`,
      );
    const strength =
      members[0].sites &&
      element("span", {
        className: "strength",
        style: `--share: ${100 * members[0].probability}%`,
      });
    const chips = element(
      "div",
      { className: "chips" },
      ...shown.map((it) => this.#chip(it)),
      more,
    );
    return element("div", { className: "family" }, element("h3", {}, title, strength), chips);
  }

  #note() {
    const { answer, asked, fault } = this.feed;
    const warning = (...parts) => element("span", { className: "warning" }, ...parts, " ");
    if (fault) return [warning(`Not loaded: ${fault}.`)];
    const { factors, unread, faults, unscanned, n_bases, nearest_scanned: nearest } = answer;
    const bases = asked.end - asked.start;
    if (unscanned === bases) {
      const onclick = () => goTo(nearest, Math.min(nearest.end - nearest.start, 100_000));
      const link = element(
        "button",
        { className: "link", onclick },
        "Go to the nearest part that was.",
      );
      return [warning("This range was not scanned."), link];
    }
    const [all, damaged] = [settings.factors.length, Object.values(faults)];
    const have = factors.length === 1 ? "has a peak" : "have peaks";
    const count = factors.length
      ? `${number(factors.length)} of ${counted(all, "factor")} ${have}`
      : "No peak lies";
    return [
      unread.length &&
        warning(`Still reading ${counted(unread.length, "factor")}; the list is not complete.`),
      damaged.length && warning(`Cannot read ${counted(damaged.length, "factor")}: ${damaged[0]}.`),
      unscanned &&
        warning(
          `${lengthText(unscanned)} of this range ${unscanned === 1 ? "was" : "were"} not scanned.`,
        ),
      n_bases && warning(`The genome has N for ${lengthText(n_bases)} here, which has no score.`),
      (factors.length || !(unread.length || damaged.length || n_bases + unscanned === bases)) &&
        `${count} in these ${lengthText(bases)}. `,
      factors.length && element("span", { className: "hint" }, HINT),
    ].filter(Boolean);
  }

  #list() {
    const { answer, asked } = this.feed;
    if (!asked) return;
    const groups = this.#families().map(([title, members]) =>
      this.#group(title, members, MEMBERS_AT_FIRST),
    );
    const found = new Set(answer?.factors.map((it) => it.factor));
    const unread = new Set([
      ...(answer?.unread ?? []),
      ...Object.keys(answer?.faults ?? {}).map(Number),
    ]);
    const isKnown = (factor) =>
      answer &&
      answer.unscanned + answer.n_bases < asked.end - asked.start &&
      !unread.has(factor.number);
    const others = settings.factors
      .filter((factor) => !found.has(factor.number) && this.#isSought(factor))
      .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    for (const [title, wanted] of [
      ["No peak here", true],
      ["Not known here", false],
    ]) {
      const members = others
        .filter((it) => Boolean(isKnown(it)) === wanted)
        .map((factor) => ({ factor }));
      if (members.length) groups.push(this.#group(title, members, members.length > 20 ? 0 : 20));
    }
    if (!groups.length)
      groups.push(
        element("p", { className: "note" }, "This view has no factor or family of that name."),
      );
    byId("here-note").replaceChildren(...this.#note());
    byId("families").replaceChildren(...groups);
    byId("show-strongest").disabled = !found.size;
    this.#mark();
  }
}
