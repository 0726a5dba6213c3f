// Puts the page together, and brings every part of it in line with the state.

import { genesRow, userRow } from "./annotation_rows.js";
import {
  ask,
  breakable,
  byId,
  clamp,
  connection,
  element,
  lengthText,
  rangeText,
  settings,
} from "./basics.js";
import { FactorList } from "./factor_list.js";
import { listenForGestures } from "./gestures.js";
import { Bases, FactorRow, Overview, Ruler } from "./rows.js";
import { BestSites, showSite } from "./site_panels.js";
import {
  changes,
  closeSite,
  followAddress,
  goTo,
  search,
  state,
  title,
  toggleFactor,
  toggleTrack,
  wholeBases,
  zoom,
} from "./state.js";

const WIDTHS = [100, 1e3, 1e4, 1e5, 1e6, 1e7];
const [LOWEST_ROW, TALLEST_ROW] = [30, 160];

const browser = byId("browser");
const closer = (name, onclick) =>
  element(
    "button",
    { className: "close", "aria-label": `Hide ${name}`, title: "Hide", onclick },
    "×",
  );
const fixedRows = [new Overview(redraw), new Ruler(), new Bases(redraw), genesRow(redraw)];
const userRows = settings.tracks.map((it, at) =>
  userRow(
    it,
    at,
    redraw,
    closer(it.name, () => toggleTrack(it.name)),
  ),
);
const factorRows = new Map();
const factorList = new FactorList((factor) => factorRows.get(factor)?.colour);
const bestSites = new BestSites();
let shown = { site: null, range: null };
let isDue = false;

function redraw() {
  if (isDue || !state.view) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    fitHeights();
    const { top, bottom } = browser.getBoundingClientRect();
    const isNear = ({ element }) => {
      const box = element.getBoundingClientRect();
      return box.bottom > top - 100 && box.top < bottom + 100;
    };
    // Rows out of sight ask for nothing, and are wiped lest they scroll in with another place.
    const rows = [...fixedRows, ...userRows, ...factorRows.values()].filter(
      (row) => row.canvas.clientWidth,
    );
    const near = new Set(rows.filter(isNear));
    rows.forEach((row) => (near.has(row) ? row.draw() : (row.canvas.width = 0)));
  });
}

// The factors share the room that the other rows leave.
function fitHeights() {
  const [first] = factorRows.values();
  if (!first) return;
  const taken = [byId("fixed"), ...userRows.map((row) => row.element)].reduce(
    (sum, it) => sum + it.offsetHeight,
    0,
  );
  const frame = first.element.offsetHeight - first.canvas.offsetHeight;
  const height = clamp(
    Math.floor((browser.clientHeight - taken) / factorRows.size) - frame - 1,
    LOWEST_ROW,
    TALLEST_ROW,
  );
  for (const row of factorRows.values()) row.height = row.factor.has_track ? height : LOWEST_ROW;
}

function newFactorRow(factor) {
  const uses = (colour) => [...factorRows.values()].filter((row) => row.colour === colour).length;
  const [colour] = [...settings.colours].sort((a, b) => uses(a) - uses(b));
  const onclick = () => {
    bestSites.choose(factor);
    openTab("best");
  };
  const name = element(
    "button",
    { className: "name plain", title: `${factor.name}: list its best sites`, onclick },
    ...breakable(factor.name),
  );
  return new FactorRow(
    factor,
    colour,
    redraw,
    name,
    closer(factor.name, () => toggleFactor(factor)),
  );
}

// Return the rows that are new.
function arrangeRows() {
  for (const factor of factorRows.keys())
    if (!state.factors.includes(factor)) factorRows.delete(factor);
  const added = state.factors.filter((factor) => !factorRows.has(factor));
  for (const factor of added) factorRows.set(factor, newFactorRow(factor));
  const own = userRows.filter((_, at) => !state.hiddenTracks.has(settings.tracks[at].name));
  const wanted = [...own, ...state.factors.map((it) => factorRows.get(it))].map(
    (row) => row.element,
  );
  const present = byId("tracks").children;
  if (wanted.length !== present.length || wanted.some((it, at) => it !== present[at]))
    byId("tracks").replaceChildren(...wanted);
  byId("no-tracks").hidden = state.factors.length > 0;
  return added.map((factor) => factorRows.get(factor));
}

function showRange(force = false) {
  const { start, end, length } = state.view;
  const range = rangeText(wholeBases(state.view));
  if (range === shown.range && !force) return;
  shown.range = byId("locus").value = range;
  document.title = title();
  const option = (value, text) => element("option", { value }, text);
  byId("width").replaceChildren(
    Object.assign(option("", lengthText(Math.round(end - start))), {
      hidden: true,
      selected: true,
    }),
    ...WIDTHS.filter((it) => it < length).map((it) => option(it, lengthText(it))),
    option(length, "All"),
  );
}

function update() {
  const added = arrangeRows();
  let wanted = added.length === 1 ? added[0] : null;
  if (added.length) bestSites.choose(added[0].factor);
  if (state.site?.name !== shown.site?.name) {
    showSite((shown.site = state.site));
    if (state.site) {
      bestSites.choose(settings.factors[state.site.factor]);
      wanted = factorRows.get(settings.factors[state.site.factor]);
    }
  }
  if (wanted) {
    fitHeights();
    browser.style.scrollPaddingTop = `${byId("fixed").offsetHeight}px`;
    wanted.element.scrollIntoView({ block: "nearest" });
  }
  showRange();
  factorList.update();
  bestSites.update();
  redraw();
}

const tabs = [...document.querySelectorAll("[role=tab]")];

function openTab(id) {
  for (const tab of tabs) {
    const panel = byId(tab.getAttribute("aria-controls"));
    panel.hidden = panel.id !== id;
    tab.setAttribute("aria-selected", !panel.hidden);
  }
  if (!state.view) return;
  if (!byId(id).offsetHeight) closeSite(); // on a phone, it covers the lists
  bestSites.update();
}

for (const tab of tabs) tab.onclick = () => openTab(tab.getAttribute("aria-controls"));
openTab(settings.factors.length > 1 ? "here" : "best");
byId("fixed").append(...fixedRows.map((row) => row.element));

byId("search").onsubmit = async (event) => {
  event.preventDefault();
  if (!(await search(byId("locus").value))) return;
  showRange(true);
  byId("locus").blur(); // so that the arrow keys move the view
};
byId("locus").onfocus = () => byId("locus").select();
byId("zoom-in").onclick = () => zoom(1 / 3);
byId("zoom-out").onclick = () => zoom(3);
byId("width").onchange = ({ target }) => goTo(state.view, Number(target.value));
document.addEventListener("keydown", ({ key }) => key === "Escape" && state.site && closeSite());
listenForGestures(browser, redraw);
browser.addEventListener("scroll", redraw);
new ResizeObserver(redraw).observe(browser);
changes.addEventListener("change", update);
addEventListener("popstate", followAddress);

connection.addEventListener("back", () => {
  for (const { feed } of [
    ...fixedRows,
    ...userRows,
    ...factorRows.values(),
    factorList,
    bestSites,
  ]) {
    if (feed?.fault) feed.expire();
  }
  if (state.view) update();
  else followAddress();
});
setInterval(
  () => document.hidden || ask("alive", {}, AbortSignal.timeout(15_000)).catch(() => {}),
  3000,
);

await followAddress();
