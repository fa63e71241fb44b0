// Ignores a second click or key that was aimed at what the page showed before.

/** A second press this soon after the page changed was meant for what was there before. */
const SETTLING_MS = 500;
/** Two clicks this many pixels apart are at the same place. */
const NEAR = 24;

let waiting = 0;
let changedAt = -Infinity;
let lastClick = { x: -Infinity, y: -Infinity };
let lastKey = { key: "", at: -Infinity };

export const isSending = () => waiting > 0;
export const startSending = () => (waiting += 1);

export function endSending() {
  waiting -= 1;
  changedAt = performance.now();
}

/** Each repeat counts as a press, so a run of them stays ignored. @param {string} key */
export function isRepeatedKey(key) {
  const isRepeat = key === lastKey.key && performance.now() - Math.max(changedAt, lastKey.at) < SETTLING_MS;
  lastKey = { key, at: performance.now() };
  return isRepeat;
}

document.addEventListener("click", (event) => {
  const { target, clientX: x, clientY: y } = event;
  // A click that a key or a script made has no `detail`.
  if (event.detail === 0 || !(target instanceof Element)) return;
  const isSettling = isSending() || performance.now() - changedAt < SETTLING_MS;
  const isSamePlace = Math.hypot(x - lastClick.x, y - lastClick.y) < NEAR;
  lastClick = { x, y };
  const isOnCard = target.closest("article.item :is(button, summary, a)");
  const sends = target.closest("form[method=post] button");
  if ((isOnCard || sends) && (event.detail > 1 || (isSettling && (isOnCard || isSamePlace)))) event.preventDefault();
  // A tap puts the notice away, and must not reach what lies under it.
  if (target.closest("#notice") && !sends) {
    document.getElementById("notice")?.replaceChildren();
    changedAt = performance.now();
  }
}, { capture: true });
