const byId = (id) => document.getElementById(id);
const settings = JSON.parse(byId("settings").textContent);
const number = (value) => value.toLocaleString("en-US");
const DENSITY_HEIGHT = 32;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// igv.js takes labels and pop-ups as HTML.
const asHtml = (text) => element("span", text).innerHTML;

function popUp(track, items) {
  const fields = (items ?? []).filter((item) => item.name);
  const lines = fields.map(({ name, value }) => `<b>${asHtml(name)}</b> ${asHtml(value)}`);
  return lines.length ? lines.map((line) => `<div>${line}</div>`).join("") : false;
}

// igv.js cuts a locus at its first colon, unless the parts are apart by tabs.
const locusText = ([contig, start, end]) =>
  contig.includes(":") ? [contig, start + 1, end].join("\t") : `${contig}:${start + 1}-${end}`;

function tracksOf(factor) {
  const name = asHtml(factor.name);
  const color = `rgb(${factor.colour})`;
  const order = 2 * settings.factors.indexOf(factor) + 1;
  const range = { windowFunction: "max", autoscale: false, min: 0, max: 1 };
  return [
    { url: factor.track, name, color, order, type: "wig", format: "bigwig", height: 90, ...range },
    { url: factor.peaks, name: `${name} peaks`, color, order: order + 1, format: "bigbed", height: 40 },
  ].filter((track) => track.url);
}

function listPeaks(browser, factor, summary) {
  byId("peak-note").textContent =
    `${factor.name} has ${number(summary.peaks)} at a probability of ` +
    `${number(summary.threshold)} or more.` +
    (summary.peaks ? " Click one to go there." : " A lower --threshold may show some.");
  const rows = summary.top.map((peak) => {
    const place = element("button", `${peak.locus[0]}:${number(peak.summit + 1)}`);
    const cells = [place, peak.strand, peak.probability.toFixed(3), peak.logit.toFixed(2)];
    const row = element("tr", ...cells.map((cell) => element("td", cell)));
    row.onclick = () => {
      rows.forEach((other) => other.classList.toggle("current", other === row));
      browser.search(locusText(peak.locus));
    };
    return row;
  });
  byId("peaks").tBodies[0].replaceChildren(...rows);
}

function drawDensity(browser, factor, { density, bin, contigs }) {
  const highest = Math.max(...density.flatMap((row) => row.counts));
  const widest = density[0].counts.length;
  byId("density-note").textContent =
    `Up to ${number(highest)} in each ${number(bin)} bp` +
    (contigs > density.length ? `; the longest ${density.length} of ${number(contigs)} contigs.` : ".");
  const inOrder = density.toSorted((a, b) => a.contig.localeCompare(b.contig, "en", { numeric: true }));
  const cells = inOrder.flatMap(({ contig, counts }) => {
    const canvas = Object.assign(element("canvas"), { width: counts.length, height: DENSITY_HEIGHT });
    canvas.style.width = `${(100 * counts.length) / widest}%`;
    canvas.title = `${number(counts.reduce((sum, count) => sum + count))} peaks on ${contig}`;
    const pen = canvas.getContext("2d");
    pen.fillStyle = `rgb(${factor.colour})`;
    counts.forEach((count, x) =>
      pen.fillRect(x, DENSITY_HEIGHT, 1, -Math.ceil((DENSITY_HEIGHT * count) / highest)),
    );
    canvas.onclick = (event) => {
      const x = Math.floor((counts.length * event.offsetX) / canvas.clientWidth);
      browser.search(locusText([contig, Math.max(x - 1, 0) * bin, (x + 2) * bin]));
    };
    return [element("span", contig), canvas];
  });
  byId("density").replaceChildren(...cells);
}

async function showFactor(browser) {
  const factor = settings.factors.find(({ summary }) => summary === byId("factor").value);
  byId("peak-note").textContent = `Reading ${factor.name}…`;
  const summary = await (await fetch(factor.summary)).json();
  if (factor.summary !== byId("factor").value) return; // another was chosen meanwhile
  listPeaks(browser, factor, summary);
  drawDensity(browser, factor, summary);
  for (const record of document.querySelectorAll("[data-factor]")) {
    record.hidden = record.dataset.factor !== factor.summary;
  }
  const absent = tracksOf(factor).filter(({ url }) => !browser.findTracks("url", url).length);
  await browser.loadTrackList(absent);
  for (const { url } of tracksOf(factor)) {
    browser.findTracks("url", url)[0].trackView.axis.scrollIntoView({ block: "nearest" });
  }
}

function report(error) {
  byId("fault").hidden = false;
  byId("fault").textContent = `${error.message ?? error} (if tfbs-scan view has ended, start it again)`;
}

try {
  const browser = await igv.createBrowser(byId("browser"), {
    reference: { id: settings.genome, fastaURL: "sequence.fa", indexURL: "sequence.fa.fai" },
    locus: locusText(settings.locus),
    tracks: settings.factors.slice(0, settings.shown).flatMap(tracksOf),
    showIdeogram: false,
    // These two would ask other hosts.
    loadDefaultGenomes: false,
    search: false,
  });
  browser.on("trackclick", popUp);
  byId("factor").onchange = () => showFactor(browser).catch(report);
  await showFactor(browser);
  window.genomeBrowser = browser; // for the console, and for tests
} catch (error) {
  report(error);
}
