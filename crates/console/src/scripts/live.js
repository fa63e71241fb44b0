// Follows the event log: the timeline gains rows, and a plan's board is shown afresh.

import { isSending } from "./forms.js";
import { all, isTyping, read, show } from "./page.js";

const RECONNECT_MS = 3000;
const REFRESH_MS = 500;

let isOutdated = false;

async function refresh() {
  if (!isOutdated || isSending() || isTyping() || document.querySelector("#main details[open] form") || !document.querySelector(".board")) return;
  isOutdated = false;
  const page = await read(await fetch(location.href));
  const [x, y] = [scrollX, scrollY];
  if (page.querySelector(".board") && !isTyping()) show(page, []);
  scrollTo(x, y);
}

/** @param {HTMLElement} element */
function follow(element) {
  const url = new URL(element.dataset.stream ?? "", location.href);
  /** @param {string} words */
  const say = (words) => document.getElementById("connection")?.replaceChildren(words);
  const connect = () => {
    const source = new EventSource(url);
    source.onopen = () => say("Live");
    source.onmessage = ({ data, lastEventId }) => {
      url.searchParams.set("cursor", lastEventId);
      if (element.matches("ul")) element.insertAdjacentHTML("afterbegin", data);
      else isOutdated ||= /data-type="(task|plan)\./.test(data);
    };
    // A browser gives up after a proxy's error page, so this reconnects instead.
    source.onerror = () => {
      source.close();
      say("Reconnecting…");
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
  refresh().catch(() => (isOutdated = true));
}

tick();
setInterval(tick, REFRESH_MS);
