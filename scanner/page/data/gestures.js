// Dragging, pinching, scrolling, pointing and keys in the browser.

import { byId, clamp } from "./basics.js";
import { Ruler } from "./rows.js";
import { goTo, slide, state, zoom } from "./state.js";

const CLICK_SLACK = 5; // pixels

const span = () => state.view.end - state.view.start;
const baseAt = (share) => state.view.start + share * span();

function shareOf(canvas, x) {
  const { left, width } = canvas.getBoundingClientRect();
  return (x - left) / width;
}

function targetOf({ target, clientX, clientY }) {
  const { left, top } = target.getBoundingClientRect();
  return target.row?.targetAt(clientX - left, clientY - top);
}

function showTip(event) {
  const [tip, target] = [byId("tip"), event && targetOf(event)];
  tip.hidden = !target;
  byId("guide").hidden = !event?.target.row;
  if (event) {
    const { top, height } = byId("browser").getBoundingClientRect();
    Object.assign(byId("guide").style, {
      left: `${event.clientX}px`,
      top: `${top}px`,
      height: `${height}px`,
    });
  }
  event?.target.classList.toggle("pointing", Boolean(target?.choose));
  if (!target) return;
  tip.textContent = target.tip;
  tip.style.left = "0";
  const below = event.clientY + 18;
  tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : below - tip.offsetHeight - 30}px`;
}

export function listenForGestures(browser, redraw) {
  const pointers = new Map(); // each one's x
  let grip = null;

  function fingers() {
    const xs = [...pointers.values()];
    return { x: (xs[0] + xs.at(-1)) / 2, apart: Math.max(Math.abs(xs[0] - xs.at(-1)), 30) };
  }

  function takeGrip(canvas, hasMoved) {
    const held = fingers();
    grip = { canvas, hasMoved, ...held, base: baseAt(shareOf(canvas, held.x)), bases: span() };
  }

  browser.onpointerdown = (event) => {
    if (!event.target.row || event.button || !state.view) return;
    event.target.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event.clientX);
    takeGrip(event.target, pointers.size > 1);
    showTip(null);
  };

  browser.onpointermove = (event) => {
    if (!pointers.has(event.pointerId))
      return showTip(event.pointerType === "mouse" && state.view ? event : null);
    pointers.set(event.pointerId, event.clientX);
    const [{ x, apart }, { row }] = [fingers(), grip.canvas];
    grip.hasMoved ||= Math.abs(x - grip.x) > CLICK_SLACK;
    if (!grip.hasMoved) return;
    const share = shareOf(grip.canvas, x);
    if (row instanceof Ruler && pointers.size === 1) {
      row.selection = [grip.base, baseAt(clamp(share, 0, 1))].sort((a, b) => a - b);
      redraw();
    } else if (row.element.matches(".overview")) slide(share * state.view.length, 0.5, span());
    else slide(grip.base, share, (grip.bases * grip.apart) / apart);
  };

  browser.onpointerup = browser.onpointercancel = (event) => {
    if (!pointers.delete(event.pointerId)) return;
    const [{ row }, isDone] = [grip.canvas, event.type === "pointerup"];
    if (row.selection) {
      const [start, end] = row.selection;
      row.selection = null;
      if (isDone) goTo({ ...state.view, start, end });
      redraw();
    } else if (isDone && !grip.hasMoved) targetOf(event)?.choose?.();
    if (pointers.size) takeGrip(grip.canvas, true);
  };

  browser.onpointerleave = browser.onscroll = () => showTip(null);

  browser.ondblclick = (event) => {
    if (!event.target.row || targetOf(event)?.choose) return;
    const share = shareOf(event.target, event.clientX);
    slide(baseAt(share), share, span() / 3);
  };

  // A touchpad's pinch arrives as a wheel with Ctrl held. A plain wheel scrolls the tracks.
  browser.addEventListener(
    "wheel",
    (event) => {
      if (!event.target.row || !state.view) return;
      const share = shareOf(event.target, event.clientX);
      if (event.ctrlKey || event.metaKey) {
        slide(baseAt(share), share, span() * Math.exp(clamp(event.deltaY, -40, 40) / 100));
      } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        slide(baseAt(shareOf(event.target, event.clientX + event.deltaX)), share, span());
      } else return;
      event.preventDefault();
      showTip(null);
    },
    { passive: false },
  );

  const keys = {
    ArrowLeft: () => slide(baseAt(-0.2), 0, span()),
    ArrowRight: () => slide(baseAt(0.2), 0, span()),
    "+": () => zoom(1 / 3),
    "=": () => zoom(1 / 3),
    "-": () => zoom(3),
  };
  document.addEventListener("keydown", (event) => {
    const isTaken =
      event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select");
    if (isTaken || !state.view || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  });
}
