// The cursor, and showing a new page in place of this one.

import { makeListsSearchable } from "./pickers.js";
import { forgetAllTyped, labelOf, restoreTyped } from "./typed.js";

/** @type {(selector: string, within?: ParentNode | null) => HTMLElement[]} */
export const all = (selector, within = document) => /** @type {HTMLElement[]} */ ([...(within?.querySelectorAll(selector) ?? [])]);

export const FIELDS = "textarea, select, input:not([type=checkbox], [type=hidden])";

/** @param {Response} response */
export const read = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

export const isTyping = () => document.activeElement?.matches(FIELDS) ?? false;

/** @param {HTMLElement | null | undefined} item */
export function moveTo(item) {
  item?.focus({ preventScroll: true });
  item?.scrollIntoView({ block: "nearest" });
}

/** The ids of the current item and of those after it. */
function fromCursor() {
  const items = all(".item");
  return items.slice(Math.max(0, items.findIndex((it) => it.matches(".current")))).map((it) => it.id);
}

/** @param {string[]} ids */
const firstOf = (ids) => ids.map((id) => document.getElementById(id)).find((it) => it !== null);

/** Where this page's cursor is kept while another page is open. */
const cursorKey = () => `cursor ${location.pathname}${location.search}`;

document.addEventListener("focusin", ({ target }) => {
  const item = target instanceof Element && target.closest(".item");
  if (!item) return;
  for (const other of all(".item")) other.classList.toggle("current", other === item);
  sessionStorage.setItem(cursorKey(), fromCursor().join(" "));
});

/** The server's errors name the API's fields; a person knows them by their labels. @type {(message: string, within: Element | null) => string} */
export const inLabels = (message, within) =>
  message.replace(/`(\w+)(?:\[\d*\])?(?:\.\w+)?`/g, (_, name) => {
    const field = /** @type {HTMLInputElement | null | undefined} */ (within?.querySelector(`label [name=${CSS.escape(name)}]`));
    return `“${field ? labelOf(field) : name.replaceAll("_", " ")}”`;
  }).replace(/`([^`]*)`/g, "“$1”");

export function enhance() {
  makeListsSearchable();
  restoreTyped();
  for (const alert of all("[role=alert]:not(:has(*))")) alert.textContent = inLabels(alert.textContent, document.getElementById("main"));
  // On a narrow screen, a row becomes a card whose cells carry their column's heading.
  for (const table of all(".scrolls > table")) {
    const headings = all("thead tr > *", table).map((it) => it.textContent);
    for (const cell of /** @type {HTMLTableCellElement[]} */ (all("tbody td", table))) cell.dataset.label = headings[cell.cellIndex] ?? "";
  }
  for (const centre of all(".scrolls:not([data-placed]) .diagram [aria-current]")) {
    const [frame, box] = [/** @type {HTMLElement} */ (centre.closest(".scrolls")), centre.getBoundingClientRect()];
    frame.dataset.placed = "";
    const view = frame.getBoundingClientRect();
    frame.scrollBy(box.left - view.left - (view.width - box.width) / 2, box.top - view.top - (view.height - box.height) / 2);
  }
}

/** Sets up a page that was not shown before, with the cursor where it was left. */
export function arrive(isSamePage = false) {
  const isReturning = performance.getEntriesByType("navigation").some((it) => /** @type {PerformanceNavigationTiming} */ (it).type !== "navigate");
  // Whoever follows a link to a form starts afresh.
  if (!isReturning && !isSamePage) forgetAllTyped();
  enhance();
  const kept = sessionStorage.getItem(cursorKey())?.split(" ");
  const item = kept && (isReturning || document.querySelector("#notice p")) && firstOf(kept);
  if (item) moveTo(item);
  else all("article.item")[0]?.classList.add("current");
}

addEventListener("popstate", () => location.hash || location.reload());

/** @type {(page: Document, ids: string[]) => void} */
function replace(page, ids) {
  for (const id of ids) document.getElementById(id)?.replaceChildren(...(page.getElementById(id)?.childNodes ?? []));
  document.title = page.title;
}

/** Shows a page that has another address. @type {(page: Document, url: string) => void} */
export function showElsewhere(page, url) {
  history.pushState(null, "", url);
  replace(page, ["main", "notice", "sections"]);
  scrollTo(0, 0);
  arrive(true);
}

/** A decision names all that it rests on, so an item has changed if its buttons' addresses have. @param {Element} item */
const decisions = (item) => all("[formaction]", item).map((it) => it.getAttribute("formaction")).join();

/**
 * Shows this page afresh. Items that have not changed keep what was typed or ticked in them.
 * @param {Document} page
 * @param {HTMLElement[]} sent The items that were just acted on.
 */
export function show(page, sent) {
  const following = fromCursor();
  const field = isTyping() ? /** @type {HTMLElement} */ (document.activeElement) : null;
  for (const item of all("article.item").filter((it) => !sent.includes(it))) {
    const fresh = page.getElementById(item.id);
    // An item is never taken from under someone who is typing in it: their letters would become commands.
    if (item.contains(field) && !fresh) page.getElementById("main")?.append(item);
    else if (fresh && (item.querySelector("details[open] form") || decisions(fresh) === decisions(item))) fresh.replaceWith(item);
  }
  replace(page, ["main", "notice", "sections"]);
  enhance();
  if (field?.isConnected) field.focus();
  else if (following.length) moveTo(firstOf(following) ?? all(".item").at(-1));
}
