// Follows the event log: the timeline gains rows, and a plan's board is shown afresh.

import { all, enhance, read } from "./page.js";
import { isSending } from "./slips.js";

const RECONNECT_MS = 3000;
const TICK_MS = 500;
/** No event tells of a heartbeat, or of a lease that has lapsed. */
const RENEW_MS = 5000;

let isConnected = false;
let isOutdated = false;
let renewedAt = performance.now();
/** What the server last sent for each part. @type {Map<string, string>} */
const lastSent = new Map();

/** @param {string} words */
const say = (words) => document.getElementById("connection")?.replaceChildren(words);

/** Replaces one part of the board, and keeps its scroll position and the cursor. @type {(part: HTMLElement, fresh: HTMLElement) => void} */
function renew(part, fresh) {
  const frame = part.querySelector(".scrolls");
  const place = frame && { left: frame.scrollLeft, top: frame.scrollTop };
  const current = part.querySelector(".item.current");
  const hadFocus = part.contains(document.activeElement);
  part.replaceChildren(...fresh.childNodes);
  enhance();
  if (place) part.querySelector(".scrolls")?.scrollTo(place);
  const card = current && document.getElementById(current.id);
  card?.classList.add("current");
  if (hadFocus) card?.focus({ preventScroll: true });
}

async function renewBoard() {
  const isDue = isOutdated || (performance.now() - renewedAt > RENEW_MS && !document.hidden);
  if (!isDue || isSending() || !document.querySelector(".board")) return;
  isOutdated = false;
  renewedAt = performance.now();
  const response = await fetch(location.href);
  const page = await read(response);
  if (!page.querySelector(".board")) return say(response.redirected ? "Stopped: your session has ended" : `Stopped: the server answered ${response.status}`);
  for (const part of all("[data-renewed]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || fresh.innerHTML === lastSent.get(part.id) || part.querySelector("details[open]")) continue;
    lastSent.set(part.id, fresh.innerHTML);
    renew(part, fresh);
  }
  if (isConnected) say("Live");
}

/** @param {HTMLElement} element */
function follow(element) {
  const url = new URL(element.dataset.stream ?? "", location.href);
  const connect = () => {
    const source = new EventSource(url);
    source.onopen = () => {
      isConnected = true;
      say("Live");
    };
    source.onmessage = ({ data, lastEventId }) => {
      url.searchParams.set("cursor", lastEventId);
      if (element.matches("ul")) element.insertAdjacentHTML("afterbegin", data);
      else isOutdated ||= /data-type="(task|plan)\./.test(data);
    };
    // A browser gives up after a proxy's error page, so this reconnects instead.
    source.onerror = () => {
      source.close();
      if (isConnected) say("Reconnecting…");
      isConnected = false;
      setTimeout(connect, RECONNECT_MS);
    };
  };
  connect();
}

let isFollowing = false;

// A board can also appear without a page load, when a plan has just been made.
function tick() {
  const [element] = all("[data-stream]");
  if (element && !isFollowing) follow(element);
  isFollowing ||= Boolean(element);
  renewBoard().catch(() => say("Reconnecting…"));
}

tick();
setInterval(tick, TICK_MS);
