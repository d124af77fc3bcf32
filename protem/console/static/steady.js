// Keeps what someone is reading or reaching for where it is, while the page changes around it.

const CONTROLS = "button, .button";
// A finger cannot be seen before it lands, so for this long all that is on screen is held still.
const READING_MS = 60_000;
// A control that has just come to where it is was not what a click was aimed at.
const SETTLE_MS = 800;

const main = document.querySelector("main");
const hovers = matchMedia("(hover: hover)");
const settling = new WeakMap();
let touchedAt = performance.now();
let pressed = null;

function heightOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0);
}

const onScreen = (element) => heightOnScreen(element) > 0;

const all = (selector, root = main) => [...root.querySelectorAll(selector)];

// The items that must stay, the one nearest to hand first.
export function heldItems() {
  const items = all("[data-item]");
  const reading = !hovers.matches && performance.now() - touchedAt < READING_MS;
  const held = new Set([
    ...items.filter((item) => hovers.matches && item.matches(":hover")),
    ...items.filter((item) => item.matches(":focus-visible") || item.querySelector(":focus-visible")),
    ...items
      .filter((item) => reading && onScreen(item) && item.matches("article, :has(button)"))
      .sort((a, b) => heightOnScreen(b) - heightOnScreen(a)),
    ...items.filter((item) => item.querySelector("[open], [aria-busy]")),
  ]);
  return [...held];
}

function anchors(held) {
  const scrolled = scrollY > 0 ? all("[data-item]") : [];
  const atHand = hovers.matches ? all(`:is(${CONTROLS}):hover`) : [];
  const focused = all(":focus-visible").filter((element) => element.closest("[data-item]"));
  const read = held.flatMap((item) => [...all(CONTROLS, item), item]);
  return [...atHand, ...focused, ...read, ...scrolled].filter(onScreen);
}

// An approval's place is also its terms: once another vote has landed it is a different button.
function placeOf(control) {
  const { top, left } = control.getBoundingClientRect();
  return { top, left, votes: control.closest("form")?.dataset.votes };
}

function scrollEvenPastEnd(wanted) {
  const short = wanted + innerHeight - document.documentElement.scrollHeight;
  if (short > 0) main.style.minHeight = `${wanted + innerHeight}px`;
  scrollTo(scrollX, wanted);
}

export async function steadily(change) {
  await pressed?.released;
  const held = heldItems();
  const tops = anchors(held).map((element) => [element, element.getBoundingClientRect().top]);
  const places = new Map(all(CONTROLS).map((control) => [control, placeOf(control)]));
  const heights = held.map((item) => [item, item.getBoundingClientRect().height]);
  for (const item of all("[data-item]")) item.style.minHeight = "";

  change();

  for (const [item, height] of heights) {
    if (item.hasAttribute("data-kept")) item.style.minHeight = `${height}px`;
  }
  const [anchor, top] = tops.find(([element]) => element.isConnected) ?? [];
  if (scrollY === 0) main.style.minHeight = "";
  if (anchor) scrollEvenPastEnd(scrollY + anchor.getBoundingClientRect().top - top);
  for (const control of all(CONTROLS)) {
    const [was, is] = [places.get(control), placeOf(control)];
    const stayed = was && Math.hypot(was.top - is.top, was.left - is.left) < 2;
    if (!stayed || was.votes !== is.votes) unsettle(control);
  }
}

function unsettle(control) {
  if (!control.matches("form button")) return;
  clearTimeout(settling.get(control));
  control.ariaDisabled = "true";
  settling.set(control, setTimeout(() => (control.ariaDisabled = null), SETTLE_MS));
}

main.addEventListener("click", (event) => {
  if (event.target.closest("[aria-disabled=true]")) event.preventDefault();
});

addEventListener("pointerdown", () => {
  touchedAt = performance.now();
  if (pressed) return;
  pressed = {};
  pressed.released = new Promise((resolve) => (pressed.release = resolve));
  // A press that opens a menu never reports its end.
  setTimeout(pressed.release, 3000);
  pressed.released.then(() => (pressed = null));
});
for (const type of ["pointerup", "pointercancel"]) {
  // The click comes a moment after the release.
  addEventListener(type, () => pressed && setTimeout(pressed.release, 100));
}
document.addEventListener("visibilitychange", () => (touchedAt = performance.now()));
