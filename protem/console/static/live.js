// Keeps a page up to date, and sends its forms without leaving it. Both work without this.

import { setClock, showTimes } from "./clock.js";
import { morph } from "./morph.js";
import { heldItems, steadily } from "./steady.js";
import { listen } from "./stream.js";

const PATIENCE_MS = 15_000;
const TOAST_MS = 6000;
const MOST_KEPT = 50;

const byId = (id) => document.getElementById(id);
const page = byId("page");
const arrived = new Set();
let streaming = false;
let fetching = null;
let again = false;
let toastTimer;

function showLink(live) {
  document.body.dataset.link = live ? "live" : "lost";
  byId("pulse").textContent = live ? "Live" : "Not live";
  byId("lost").hidden = live;
}

async function load(url, options) {
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, fresh };
}

async function fetchAndShow() {
  const url = new URL(page.dataset.source, location);
  const asked = heldItems().slice(0, MOST_KEPT);
  for (const item of asked) url.searchParams.append("keep", item.id);
  const { response, fresh } = await load(url);
  // Signed out, or no longer allowed to see it: the server's own page says which.
  if (response.redirected || [403, 404].includes(response.status)) {
    return location.assign(page.dataset.source);
  }
  if (!response.ok) throw new Error(response.statusText);
  await steadily(() => {
    // Someone reached for another item while this was on its way, and it would vanish.
    const missed = (item) => !asked.includes(item) && !fresh.getElementById(item.id);
    if (heldItems().slice(0, MOST_KEPT).some(missed)) return void (again = true);
    for (const card of fresh.querySelectorAll("article")) byId(card.id) || arrived.add(card.id);
    showTimes(fresh);
    document.title = fresh.title;
    morph(document.querySelector(".top"), fresh.querySelector(".top"));
    morph(page, fresh.getElementById("page"));
  });
  showArrivals();
}

// However many changes come during one fetch, they cost one more.
function refresh() {
  again = true;
  fetching ??= (async () => {
    try {
      while (again) {
        again = false;
        await fetchAndShow();
      }
      showLink(streaming);
    } catch {
      showLink(false);
    } finally {
      fetching = null;
    }
  })();
  return fetching;
}

// A card that arrives above what someone is reading does not push it down, so it is announced.
function showArrivals() {
  for (const id of arrived) {
    if (!byId(id) || byId(id).getBoundingClientRect().top >= 0) arrived.delete(id);
  }
  byId("arrivals").hidden = arrived.size === 0;
  byId("arrivals").textContent = `↑ ${arrived.size} new`;
}

function toast(text, tone) {
  Object.assign(byId("toast"), { textContent: text, className: `notice ${tone}`, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), TOAST_MS * (tone === "bad" ? 2 : 1));
}

async function send(form) {
  const item = form.closest("[data-item]");
  const body = new URLSearchParams(new FormData(form));
  form.ariaBusy = "true";
  byId("problem")?.remove();
  try {
    const { response, fresh } = await load(form.action, { method: "POST", body });
    if (response.ok && !fresh.getElementById("outcome")) return location.assign(response.url);
    const said = response.ok ? "#outcome" : "main [role=alert]";
    toast(fresh.querySelector(said).textContent.trim(), response.ok ? "" : "bad");
    if (response.ok) {
      for (const each of item.querySelectorAll("form")) each.reset();
      for (const details of item.querySelectorAll("details")) details.open = false;
      item.focus({ preventScroll: true });
    }
  } catch {
    toast("No answer from Protem. This may not have been recorded: check, and try again.", "bad");
  }
  await refresh();
  form.ariaBusy = null;
}

page.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (!form.ariaBusy) send(form);
});

// A browser cannot point at a fault in a closed panel, and would refuse the form in silence.
page.addEventListener("invalid", ({ target }) => {
  target.closest("details")?.toggleAttribute("open", true);
}, { capture: true });

byId("arrivals").addEventListener("click", () => scrollTo(0, 0));
addEventListener("scroll", showArrivals, { passive: true });

setClock(Number(page.dataset.now));
setInterval(() => {
  const held = heldItems();
  const released = [...page.querySelectorAll("[data-kept]")].some((item) => !held.includes(item));
  if ((showTimes(page) || released) && streaming && !fetching) refresh();
}, 1000);

listen({
  onEvent({ seq, now }) {
    streaming = true;
    setClock(now);
    seq > page.dataset.seq || document.body.dataset.link === "lost" ? refresh() : showLink(true);
  },
  onLost() {
    streaming = false;
    showLink(false);
    refresh();
  },
});
