// Sends forms without a page load, one at a time, and keeps what was typed when one fails.

import { all, FIELDS, inLabels, isTyping, moveTo, read, show, showElsewhere } from "./page.js";
import { endSending, isSending, startSending } from "./slips.js";
import { forgetTyped, keepAll, keyOf } from "./typed.js";

/** How long a form that loads a new page cannot be sent again. */
const LEAVING_MS = 5000;

let queue = Promise.resolve();
let lastDecided = "";
let leftAt = -Infinity;

/** Undoes the decision that is in flight, if it succeeds. */
export const undoWhenSent = () => queue.then(() => all("#notice [data-undo] button")[0]?.click());

addEventListener("pageshow", () => (leftAt = -Infinity));

/** @param {ParentNode} within */
const fieldsIn = (within) => /** @type {HTMLInputElement[]} */ (all(FIELDS, within)).filter((field) => field.name);

/** Returns the form's question, with what is chosen in place of each `{name}`. @type {(form: HTMLFormElement, button: HTMLElement | null) => string | undefined} */
function questionOf(form, button) {
  const asking = (button ?? form).closest("[data-ask]") ?? form.querySelector("div[data-ask]");
  return asking?.getAttribute("data-ask")?.replace(/\{(into|selected)\}/, (whole, name) => {
    const chosen = all(name === "into" ? "[name=into] :checked" : "[form=selected]:checked", name === "into" ? form : document);
    const names = chosen.slice(0, 3).map((it) => `“${it.dataset.name ?? it.textContent}”`).join(", ");
    return chosen.length > 3 ? `${names} and ${chosen.length - 3} more` : names || whole;
  });
}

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

/** @type {(form: HTMLFormElement, response: Response, page: Document, items: HTMLElement[]) => void} */
function showResult(form, response, page, items) {
  forgetTyped(form);
  const before = all(".item").map((it) => it.id);
  if (!page.getElementById("main")) return location.reload();
  if (response.redirected && response.url !== location.href.split("#")[0]) return showElsewhere(page, response.url);
  show(page, items);
  all("#main > .done")[0]?.scrollIntoView({ block: "center" });
  // An undone item has come back, or never left because it needed more votes.
  if (form.matches("[data-undo]")) moveTo(all(".item").find((it) => !before.includes(it.id)) ?? document.getElementById(lastDecided));
  else lastDecided = items[0]?.id ?? "";
}

/** Someone else has changed what the form is about, so the page is shown afresh, with what was typed. @type {(form: HTMLFormElement, response: Response, page: Document, items: HTMLElement[]) => Promise<void>} */
async function showClash(form, response, page, items) {
  // A memory's edit comes back as a form that holds both texts.
  if (page.querySelector("#main .diff")) {
    const isSamePage = new URL(response.url).pathname === location.pathname;
    return isSamePage ? show(page, []) : showElsewhere(page, response.url);
  }
  const fresh = await fetch(location.href);
  keepAll(form);
  if (fresh.ok) show(await read(fresh), items);
}

/** @type {(form: HTMLFormElement, url: string, body: URLSearchParams, items: HTMLElement[], typedIn: HTMLInputElement | undefined) => Promise<void>} */
async function send(form, url, body, items, typedIn) {
  const response = await fetch(url, { method: "POST", body }).catch(() => null);
  const page = response && (await read(response));
  const isSignedOut = response && new URL(response.url).pathname === "/sign-in";
  if (page && response.ok && !isSignedOut) return showResult(form, response, page, items);

  for (const item of items) item.inert = false;
  const isTypingElsewhere = isTyping() && !form.contains(document.activeElement);
  const message = inLabels(page?.querySelector("[role=alert]")?.textContent ?? `The server answered ${response?.status}.`, form);
  if (page && response.status === 409) await showClash(form, response, page, items);
  // The focus goes back into the text, or its next letters would run as commands.
  const field = typedIn?.isConnected ? typedIn : typedIn && fieldsIn(document).find((it) => keyOf(it) === keyOf(typedIn));
  if (!isTypingElsewhere) {
    moveTo(items[0] && document.getElementById(items[0].id));
    field?.closest("details")?.setAttribute("open", "");
    field?.focus();
  }
  if (!page) return warn(form, "The server cannot be reached. Try again.");
  if (isSignedOut) {
    const link = Object.assign(document.createElement("a"), { href: "/sign-in", target: "_blank", textContent: "Sign in in a new tab" });
    return warn(form, "Your session has ended, so nothing was saved. ", link, ", then send this again.");
  }
  if (!document.querySelector("#main .alert + .diff")) warn(field?.form ?? form, message);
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
  const question = questionOf(form, button);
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
  const typedIn = fieldsIn(form).find((field) => field === document.activeElement) ?? fieldsIn(form)[0];
  // The cursor moves on at once, so that the next keys go to the next item.
  const cards = all("article.item:not([inert])");
  const [current] = items.filter((it) => it.matches(".current"));
  if (current) moveTo(cards.slice(cards.indexOf(current)).find((it) => !items.includes(it)));
  for (const item of items) item.inert = true;
  startSending();
  queue = queue
    .then(() => send(form, button?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href, body, items, typedIn))
    .catch(() => warn(form, "The server cannot be reached. Try again."))
    .finally(endSending);
});

document.addEventListener("reset", ({ target }) => {
  if (!(target instanceof HTMLFormElement)) return;
  forgetTyped(target);
  target.closest("details")?.removeAttribute("open");
  moveTo(/** @type {HTMLElement | null} */ (target.closest(".item")));
});
