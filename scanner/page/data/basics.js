// What every part of the page uses. Text enters the page only through `element` and canvases.

export const byId = (id) => document.getElementById(id);
export const settings = JSON.parse(byId("settings").textContent);
settings.factors.forEach((factor, number) => Object.assign(factor, { number }));

export function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "style") made.setAttribute(name, value);
    else made[name] = value;
  }
  made.append(...children.filter((child) => child));
  return made;
}

// Let a long name break after its punctuation.
export const breakable = (name) =>
  name.split(/(?<=[_./])/).flatMap((word) => [word, element("wbr", {})]);

export const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
export const number = (value) => value.toLocaleString("en-US");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const probabilityText = (probability) => probability.toFixed(3);
export const strandText = (strand) => ["−", "·", "+"][strand + 1];
export const rangeText = ({ contig, start, end }) =>
  `${contig}:${number(start + 1)}-${number(end)}`;
export const threeDigits = (value) => number(Number(value.toPrecision(3)));

export function lengthText(bases) {
  const [size, unit] = bases >= 1e6 ? [1e6, "Mb"] : bases >= 1e3 ? [1e3, "kb"] : [1, "bp"];
  return `${threeDigits(bases / size)} ${unit}`;
}

export const sentence = (text) =>
  text
    .replace(/^(the|no|cannot|type) /, (word) => word[0].toUpperCase() + word.slice(1))
    .replace(/(?<![.?])$/, ".");

export const connection = new EventTarget();
let isAnswering = true;

function noteAnswering(answers) {
  if (answers === isAnswering) return;
  isAnswering = byId("stopped").hidden = answers;
  if (answers) connection.dispatchEvent(new Event("back"));
}

export async function ask(name, question = {}, signal = null) {
  const reply = await fetch(`${name}?${new URLSearchParams(question)}`, { signal }).catch(
    () => null,
  );
  // A later view on the same port refuses this page's token.
  noteAnswering(reply !== null && reply.status !== 403);
  if (!isAnswering) throw new Error("tfbs-scan view does not answer");
  if (!reply.ok) throw new Error("tfbs-scan view could not answer; see its terminal");
  const answer = await reply.json();
  if (answer.fault) throw new Error(answer.fault);
  return answer;
}

// The answer to the latest of a series of questions. One is asked at a time, so that no slow
// answer can overtake a later one, and a drag does not queue up work.
export class Feed {
  asked = null; // the question that `answer` or `fault` belongs to
  answer = null;
  fault = null;
  #wanted = null;
  #done = null;
  #isAsking = false;

  constructor(name, changed) {
    Object.assign(this, { name, changed });
  }

  get isBusy() {
    return this.#wanted !== this.#done;
  }

  want(question) {
    this.#wanted = JSON.stringify(question);
    if (!this.#isAsking) this.#catchUp();
  }

  // Make the next `want` ask, even if its question is the same.
  expire() {
    this.#done = null;
  }

  async #catchUp() {
    this.#isAsking = true;
    while (this.isBusy) {
      const wanted = this.#wanted;
      const asked = JSON.parse(wanted);
      const outcome = await ask(this.name, asked).then(
        (answer) => ({ answer, fault: null }),
        (error) => ({ answer: null, fault: error.message }),
      );
      Object.assign(this, outcome, { asked });
      this.#done = wanted;
      this.changed();
    }
    this.#isAsking = false;
  }
}
