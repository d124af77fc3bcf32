// One event stream for all of a browser's tabs, since it allows a host only six connections.
// The tab that was shown last holds the stream, and passes each event on to the others.

const SILENCE_MS = 12_000;
const RETRY_MS = 2000;

export function listen({ onEvent, onLost }) {
  const tabs = new BroadcastChannel("protem");
  let source = null;
  let claim = 0;
  let heardAt = Date.now();
  let timer;

  function next(step, ms) {
    clearTimeout(timer);
    timer = setTimeout(step, ms);
  }

  function resign() {
    source?.close();
    source = null;
  }

  function heard(event) {
    heardAt = Date.now();
    next(fail, SILENCE_MS);
    onEvent(event);
  }

  function fail() {
    if (source) tabs.postMessage({ lost: true });
    resign();
    next(lead, RETRY_MS);
    onLost();
  }

  function lead() {
    resign();
    claim = Math.max(Date.now(), claim + 1) + Math.random();
    tabs.postMessage({ claim });
    next(fail, SILENCE_MS);
    source = new EventSource("/live");
    source.onerror = fail;
    source.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      tabs.postMessage({ event });
      heard(event);
    };
  }

  tabs.onmessage = ({ data }) => {
    if (data.event) heard(data.event);
    if (data.lost) onLost();
    if (data.left) next(lead, Math.random() * 200);
    if (data.claim > claim) {
      claim = data.claim;
      resign();
      next(fail, SILENCE_MS);
    }
  };

  addEventListener("pagehide", () => {
    if (source) tabs.postMessage({ left: true });
    resign();
  });
  addEventListener("offline", fail);
  addEventListener("online", lead);
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    // A phone that wakes has run no timer, and must not look live until it is.
    if (Date.now() - heardAt > SILENCE_MS) onLost();
    lead();
  });
  lead();
}
