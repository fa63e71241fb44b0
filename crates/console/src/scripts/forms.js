// Sends forms without a page load, one at a time, and keeps what was typed when one fails.

import { all, FIELDS, isTyping, moveTo, read, show, showElsewhere } from "./page.js";

/** A second tap this soon after the page changed was aimed at what was there before. */
const SETTLING_MS = 500;
/** How long a form that loads a new page cannot be sent again. */
const LEAVING_MS = 5000;

let queue = Promise.resolve();
let waiting = 0;
let lastDecided = "";
let changedAt = -Infinity;
let leftAt = -Infinity;

export const isSending = () => waiting > 0;

/** Undoes the decision that is in flight, if it succeeds. */
export const undoWhenSent = () => queue.then(() => all("#notice [data-undo] button")[0]?.click());

addEventListener("pageshow", () => (leftAt = -Infinity));

document.addEventListener("click", (event) => {
  const isTap = event.detail > 0 && event.target instanceof Element && event.target.closest("article.item :is(button, summary, a)");
  if (isTap && (isSending() || event.detail > 1 || performance.now() - changedAt < SETTLING_MS)) event.preventDefault();
}, { capture: true });

/** The server's errors name the API's fields; a person knows them by their labels. @type {(message: string, form: HTMLFormElement) => string} */
const inLabels = (message, form) =>
  message.replace(/`(\w+)(\[\d*\])?`/g, (whole, name) => {
    const field = form.querySelector(`[name=${CSS.escape(name)}]`)?.closest("label");
    const label = field && document.createTreeWalker(field, NodeFilter.SHOW_TEXT).nextNode()?.textContent?.trim();
    return label ? `“${label}”` : whole;
  }).replace(/`([^`]*)`/g, "“$1”");

/** @type {(form: HTMLFormElement, ...words: (string | Node)[]) => void} */
function warn(form, ...words) {
  for (const earlier of all("[role=alert]")) earlier.remove();
  document.getElementById("notice")?.replaceChildren();
  const alert = Object.assign(document.createElement("p"), { className: "alert", role: "alert" });
  alert.append(...words);
  if (form.isConnected) form.after(alert);
  else all("article.item.current, #main").at(-1)?.prepend(alert);
  alert.scrollIntoView({ block: "nearest" });
}

/** @type {(form: HTMLFormElement) => HTMLElement[]} */
const itemsOf = (form) => all("article.item").filter((it) => it.contains(form) || (form.id === "selected" && it.querySelector("[form=selected]:checked")));

/** @type {(form: HTMLFormElement, url: string, body: URLSearchParams, items: HTMLElement[]) => Promise<void>} */
async function send(form, url, body, items) {
  const response = await fetch(url, { method: "POST", body }).catch(() => null);
  const page = response && (await read(response));
  const isSignedOut = response && new URL(response.url).pathname === "/sign-in";
  if (page && response.ok && !isSignedOut) {
    const before = all(".item").map((it) => it.id);
    if (!page.getElementById("main")) return location.reload();
    if (response.redirected && response.url !== location.href.split("#")[0]) return showElsewhere(page, response.url);
    show(page, items);
    // An undone item has come back, or never left because it needed more votes.
    if (form.matches("[data-undo]")) moveTo(all(".item").find((it) => !before.includes(it.id)) ?? document.getElementById(lastDecided));
    else lastDecided = items[0]?.id ?? "";
    return;
  }
  for (const item of items) item.inert = false;
  if (!isTyping()) moveTo(items[0]);
  if (!page) return warn(form, "The server cannot be reached. Try again.");
  if (isSignedOut) {
    const link = Object.assign(document.createElement("a"), { href: "/sign-in", target: "_blank", textContent: "Sign in in a new tab" });
    return warn(form, "Your session has ended, so nothing was saved. ", link, ", then send this again.");
  }
  const message = inLabels(page.querySelector("[role=alert]")?.textContent ?? `The server answered ${response.status}.`, form);
  // Someone else's edit comes back as a form that holds both. Any other change is shown afresh, unless that would lose typed text.
  if (response.status === 409 && page.querySelector("#main .diff")) return show(page, all(".item"));
  if (response.status === 409 && items.length && !all(FIELDS, form).length) show(await read(await fetch(location.href)), items);
  warn(form, message);
}

/** An edit in one of these items that `form` would not save. @type {(form: HTMLFormElement, items: HTMLElement[]) => HTMLTextAreaElement | undefined} */
const unsavedEdit = (form, items) =>
  /** @type {HTMLTextAreaElement[]} */ (items.flatMap((it) => all("textarea", it))).find((it) => it.form !== form && it.value !== it.defaultValue);

document.addEventListener("submit", (event) => {
  const [form, button] = [/** @type {HTMLFormElement} */ (event.target), event.submitter];
  if (form.method !== "post") return;
  const isInPlace = form.closest("#main, #notice") && !form.matches("[data-plain]");
  const items = itemsOf(form);
  // Only a note that was typed for another item waits its turn; anything else is a double press.
  const isRepeat = isInPlace ? isSending() && !(items.length && all(FIELDS, form).length) : performance.now() - leftAt < LEAVING_MS;
  const question = (button ?? form).closest("[data-ask]")?.getAttribute("data-ask");
  if (isRepeat || (question && !confirm(question))) return event.preventDefault();
  if (!isInPlace) {
    leftAt = performance.now();
    return;
  }
  event.preventDefault();

  const edit = !form.matches("[data-discards]") && unsavedEdit(form, items);
  if (edit) {
    edit.closest("details")?.setAttribute("open", "");
    edit.focus();
    return warn(/** @type {HTMLFormElement} */ (edit.form), "Your edit is not saved yet. Save it, or discard it first.");
  }
  const body = new URLSearchParams(/** @type {string[][]} */ ([...new FormData(form, button)]));
  // The cursor moves on at once, so that the next keys go to the next item.
  const cards = all("article.item:not([inert])");
  const [current] = items.filter((it) => it.matches(".current"));
  if (current) moveTo(cards.slice(cards.indexOf(current)).find((it) => !items.includes(it)));
  for (const item of items) item.inert = true;
  waiting += 1;
  queue = queue
    .then(() => send(form, button?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href, body, items))
    .catch(() => warn(form, "The server cannot be reached. Try again."))
    .finally(() => {
      waiting -= 1;
      changedAt = performance.now();
    });
});

document.addEventListener("reset", ({ target }) => {
  if (!(target instanceof HTMLFormElement)) return;
  target.closest("details")?.removeAttribute("open");
  moveTo(/** @type {HTMLElement | null} */ (target.closest(".item")));
});
