// One event stream for all of a browser's tabs, since it allows a host only six connections.
// The tab that was shown last holds the stream, and passes each event on to the others.

const SILENCE_MS = 12_000;
const RETRY_MS = 2000;

export function listen({ onEvent, onLost }) {
  const tabs = new BroadcastChannel("protem");
  let source = null;
  let claim = 0;
  let timer;

  function leadIn(ms, { lost = false } = {}) {
    clearTimeout(timer);
    timer = setTimeout(() => (lost ? fail() : lead()), ms);
  }

  function resign() {
    source?.close();
    source = null;
  }

  function heard(event) {
    leadIn(SILENCE_MS, { lost: true });
    onEvent(event);
  }

  function fail() {
    if (source) tabs.postMessage({ lost: true });
    resign();
    leadIn(RETRY_MS);
    onLost();
  }

  function lead() {
    resign();
    claim = Math.max(Date.now(), claim + 1) + Math.random();
    tabs.postMessage({ claim });
    leadIn(SILENCE_MS, { lost: true });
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
    if (data.left) leadIn(Math.random() * 200);
    if (data.claim > claim) {
      claim = data.claim;
      resign();
      leadIn(SILENCE_MS, { lost: true });
    }
  };

  addEventListener("pagehide", () => {
    if (source) tabs.postMessage({ left: true });
    resign();
  });
  addEventListener("offline", fail);
  addEventListener("online", lead);
  document.addEventListener("visibilitychange", () => document.hidden || lead());
  lead();
}
