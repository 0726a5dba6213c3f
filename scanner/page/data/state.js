// The place, the tracks and the chosen site, and the address that holds them.

import { ask, byId, clamp, rangeText, sentence, settings } from "./basics.js";

const NARROWEST = 20;
const PIXELS_PER_LETTER = 5.6;
const PEAK_MARGIN = 4;

export const state = {
  view: null, // contig, start, end and the contig's length; during a drag the ends are fractions
  factors: [],
  hiddenTracks: new Set(),
  site: null,
  mark: null, // a few bases that were searched for
};
export const changes = new EventTarget();
const announce = () => changes.dispatchEvent(new Event("change"));
export const plotWidth = () => byId("fixed").querySelector(".ruler canvas").clientWidth;

export function wholeBases({ contig, start, end }) {
  return { contig, start: Math.round(start), end: Math.round(end) };
}

function fitted({ contig, length }, middle, bases) {
  const span = Math.min(Math.max(bases, NARROWEST), length);
  const start = clamp(middle - span / 2, 0, length - span);
  return { contig, length, start, end: start + span };
}

function around(place, bases) {
  const view = fitted(place, (place.start + place.end) / 2, Math.round(bases));
  return { ...view, ...wholeBases(view) };
}

export function say(text, isFault = false) {
  Object.assign(byId("message"), { hidden: !text, textContent: text && sentence(text) });
  byId("message").classList.toggle("warning", isFault);
  byId("locus").ariaInvalid = isFault;
}

function address() {
  const { contig, start, end } = wholeBases(state.view);
  const fields = [
    ["at", `${contig}:${start + 1}-${end}`],
    ...state.factors.map(({ name }) => ["tf", name]),
    ...(state.factors.length ? [] : [["tf", ""]]),
    ...[...state.hiddenTracks].map((name) => ["hide", name]),
    ...(state.site ? [["site", state.site.name]] : []),
  ];
  return `#${new URLSearchParams(fields)}`.replaceAll("%3A", ":");
}

let settling = null;

function record() {
  clearTimeout(settling);
  settling = null;
  if (address() !== location.hash) history.pushState(null, "", address());
}

// Each wish takes a turn, and a slow answer is dropped if a later wish has come meanwhile.
let turn = 0;

// Make a change that Back undoes.
function step(change) {
  if (settling) record();
  Object.assign(state, change);
  record();
  announce();
}

export function goTo(place, bases = place.end - place.start) {
  turn++;
  say("");
  step({ view: around(place, bases) });
}

// Follow a gesture: `base` stays at a share of the width. Back undoes the gesture as a whole.
export function slide(base, share, bases) {
  turn++;
  say("");
  const span = clamp(bases, NARROWEST, state.view.length);
  state.view = fitted(state.view, base + (0.5 - share) * span, span);
  clearTimeout(settling);
  settling = setTimeout(record, 400);
  announce();
}

export const zoom = (factor) => goTo(state.view, (state.view.end - state.view.start) * factor);
export const showFactors = (factors) =>
  step({
    factors,
    site: factors.includes(settings.factors[state.site?.factor]) ? state.site : null,
  });
export const closeSite = () => step({ site: null });

export function toggleFactor(factor) {
  const others = state.factors.filter((it) => it !== factor);
  showFactors(state.factors.includes(factor) ? others : [...others, factor]);
}

export function toggleTrack(name) {
  const hiddenTracks = new Set(state.hiddenTracks);
  if (!hiddenTracks.delete(name)) hiddenTracks.add(name);
  step({ hiddenTracks });
}

// Return the state that shows what a search has found.
function showing(found, factors) {
  const bases = found.end - found.start;
  const readable = Math.max(bases + 2 * PEAK_MARGIN, plotWidth() / PIXELS_PER_LETTER);
  if (found.site) {
    const factor = settings.factors[found.site.factor];
    const shown = factors.includes(factor) ? factors : [...factors, factor];
    return { view: around(found, readable), site: found.site, factors: shown, mark: null };
  }
  const isTiny = bases < Math.min(NARROWEST, found.length);
  const withFlanks = bases + 2 * Math.max(bases / 5, 1000); // a gene's promoter belongs in view
  const view = around(found, found.is_feature ? withFlanks : isTiny ? readable : bases);
  return { view, site: null, factors, mark: isTiny ? found : null };
}

export async function search(text) {
  if (text.includes("#at=")) {
    // the address of an earlier view
    location.hash = text.slice(text.indexOf("#at=")).trim();
    return true;
  }
  const own = ++turn;
  try {
    const found = await ask("find", { text });
    if (own !== turn) return false;
    say(found.note);
    step(showing(found, state.factors));
    return true;
  } catch (error) {
    if (own === turn) say(error.message, true);
    return false;
  }
}

export async function followAddress() {
  clearTimeout(settling);
  settling = null;
  const own = ++turn;
  const fields = new URLSearchParams(location.hash.slice(1));
  const faults = [];
  const find = (text) =>
    text && ask("find", { text }).catch((error) => void faults.push(error.message));
  const [place, named] = await Promise.all([find(fields.get("at")), find(fields.get("site"))]);
  const found = place || named || (state.view ? null : await find(settings.opening));
  if (own !== turn) return;

  const factorNamed = (name) =>
    settings.factors.find((it) => it.name === name) ??
    settings.factors.find((it) => it.name.toUpperCase() === name.toUpperCase()) ??
    void faults.push(`this view has no factor “${name}”`);
  const factors = fields.has("tf")
    ? [...new Set(fields.getAll("tf").filter(Boolean).map(factorNamed).filter(Boolean))]
    : settings.factors.slice(0, settings.shown);
  Object.assign(state, { factors, hiddenTracks: new Set(fields.getAll("hide")) });
  if (found) Object.assign(state, showing(found, factors));
  if (named?.site) state.site = named.site;
  say(faults[0] ?? (named?.note || found?.note), faults.length > 0);
  if (!state.view) return;
  if (!faults.length) history.replaceState(null, "", address());
  announce();
}

export const title = () => `${rangeText(wholeBases(state.view))} · ${settings.title}`;
