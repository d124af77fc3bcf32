// Countdowns go by the server's clock, whatever this device's says.

const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
const SOON_MS = 30_000;

let ahead = 0;

export function setClock(serverNow) {
  ahead = serverNow - Date.now();
}

function countdown(ms) {
  const seconds = Math.ceil(Math.max(ms, 0) / 1000);
  const two = (number) => String(number % 60).padStart(2, "0");
  const minutes = Math.floor(seconds / 60);
  const head = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`;
  return `${head}:${two(seconds)}`;
}

function roughly(ms) {
  const seconds = Math.max(ms, 0) / 1000;
  const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? UNITS.at(-1);
  return length === 1 ? "just now" : `${Math.floor(seconds / length)}\u00a0${unit} ago`;
}

function say(element, text) {
  if (element.firstChild.data !== text) element.firstChild.data = text;
}

// Returns whether anything under `root` has run out.
export function showTimes(root) {
  const now = Date.now() + ahead;
  let overdue = false;
  for (const time of root.querySelectorAll("time[data-since]")) {
    say(time, roughly(now - time.dataset.since));
  }
  for (const bar of root.querySelectorAll("progress[data-until]")) {
    bar.value = Math.max(bar.dataset.until - now, 0);
  }
  for (const time of root.querySelectorAll("time[data-until]")) {
    const left = time.dataset.until - now;
    say(time, countdown(left));
    time.toggleAttribute("data-soon", left < SOON_MS);
    time.closest("[data-item]").toggleAttribute("data-overdue", left <= 0);
    overdue ||= left <= 0;
  }
  return overdue;
}
