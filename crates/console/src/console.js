// Keyboard control, forms without a page load, and the live timeline. Every page works without it.

/** @type {(selector: string, within?: ParentNode | null) => HTMLElement[]} */
const all = (selector, within = document) => /** @type {HTMLElement[]} */ ([...(within?.querySelectorAll(selector) ?? [])]);

const FIELDS = "textarea, select, input:not([type=checkbox], [type=hidden])";
let isSending = false;

/** @param {HTMLElement | undefined} item */
function moveTo(item) {
  if (!item) return;
  item.focus({ preventScroll: true });
  item.scrollIntoView({ block: "nearest" });
}

document.addEventListener("focusin", ({ target }) => {
  const item = target instanceof Element && target.closest(".item");
  if (item) for (const other of all(".item")) other.classList.toggle("current", other === item);
});

/** @param {HTMLElement} control */
function press(control) {
  if (control.matches(FIELDS)) return control.focus();
  control.click();
  if (control.matches("summary")) all(FIELDS, control.parentElement)[0]?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!(target instanceof HTMLElement)) return;
  const [current] = all(".item.current");
  if (key === "Escape") {
    target.closest("details")?.removeAttribute("open");
    target.blur();
    return moveTo(current);
  }
  // Enter on a checkbox would submit its form, and so confirm the whole selection.
  if (key === "Enter" && target.matches("[form=selected]")) return event.preventDefault();
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) return target.closest("form")?.requestSubmit();
  if (target.matches(FIELDS) || event.ctrlKey || event.metaKey || event.altKey || isSending) return;
  if (key === "j" || key === "k") {
    const items = all(".item");
    return moveTo(items[current ? items.indexOf(current) + (key === "j" ? 1 : -1) : 0]);
  }
  const control = all("[data-key]").find((it) => it.dataset.key === key && [null, current].includes(it.closest(".item")) && it.checkVisibility());
  // A held key must not decide on items that nobody has read.
  if (!control || event.repeat) return;
  event.preventDefault();
  press(control);
});

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  if (target.closest("[data-select-all]")) {
    const boxes = /** @type {HTMLInputElement[]} */ (all("[data-in-all]"));
    const checked = boxes.some((box) => !box.checked);
    for (const box of boxes) box.checked = checked;
  }
  if (target.matches("[data-copy]")) {
    const text = /** @type {Element} */ (target.previousElementSibling);
    getSelection()?.selectAllChildren(text);
    // A page over plain HTTP has no clipboard, so there the text is only selected.
    await navigator.clipboard?.writeText(text.textContent);
    target.textContent = navigator.clipboard ? "Copied" : "Selected";
  }
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.form?.matches("[data-live]")) target.form.requestSubmit();
});

/**
 * Shows a new page in place. Items that have not changed keep what was typed or ticked in them.
 * @param {Document} page
 * @param {HTMLFormElement} sent
 */
function show(page, sent) {
  const before = all(".item");
  const following = before.slice(Math.max(0, before.findIndex((it) => it.matches(".current"))));
  /** @type {(item: Element) => string} */
  const decisions = (item) => all("[formaction]", item).map((it) => it.getAttribute("formaction")).join();
  for (const item of before) {
    const fresh = page.getElementById(item.id);
    const wasSent = item.contains(sent) || (sent.id === "selected" && item.querySelector("[form=selected]:checked"));
    if (fresh && !wasSent && decisions(fresh) === decisions(item)) fresh.replaceWith(item);
  }
  for (const id of ["main", "notice"]) document.getElementById(id)?.replaceChildren(...(page.getElementById(id)?.childNodes ?? []));
  document.title = page.title;
  moveTo(following.map((it) => document.getElementById(it.id)).find((it) => it !== null) ?? all(".item").at(-1));
}

/** @param {Response} response */
const read = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

document.addEventListener("submit", async (event) => {
  const [form, button] = [/** @type {HTMLFormElement} */ (event.target), event.submitter];
  const question = (button ?? form).closest("[data-ask]")?.getAttribute("data-ask");
  if (isSending || (question && !confirm(question))) return event.preventDefault();
  if (form.method !== "post" || form.matches("[data-plain]") || !form.closest("#main")) return;
  event.preventDefault();
  isSending = true;
  const alert = Object.assign(document.createElement("p"), { className: "alert", role: "alert" });
  try {
    const body = new URLSearchParams(/** @type {string[][]} */ ([...new FormData(form, button)]));
    const response = await fetch(button?.getAttribute("formaction") ?? form.action, { method: "POST", body });
    const page = await read(response);
    if (response.ok) return page.getElementById("main") ? show(page, form) : location.reload();
    alert.textContent = page.querySelector("[role=alert]")?.textContent ?? `The server answered ${response.status}.`;
    // An item that has changed is shown afresh, unless that would lose typed text.
    if (response.status === 409 && form.closest(".item") && !all(FIELDS, form).length) show(await read(await fetch(location.href)), form);
  } catch {
    alert.textContent = "The server cannot be reached. Try again.";
  } finally {
    isSending = false;
  }
  for (const earlier of all("[role=alert]")) earlier.remove();
  document.getElementById("notice")?.replaceChildren();
  if (form.isConnected) form.after(alert);
  else all(".item.current, #main").at(-1)?.prepend(alert);
});

for (const list of all("[data-stream]")) {
  const url = new URL(list.dataset.stream ?? "", location.href);
  const status = /** @type {HTMLElement} */ (document.getElementById("connection"));
  const connect = () => {
    const source = new EventSource(url);
    source.onopen = () => (status.textContent = "Live");
    source.onmessage = ({ data, lastEventId }) => {
      list.insertAdjacentHTML("afterbegin", data);
      url.searchParams.set("cursor", lastEventId);
    };
    // A browser gives up after a proxy's error page, so this reconnects instead.
    source.onerror = () => {
      source.close();
      status.textContent = "Reconnecting…";
      setTimeout(connect, 3000);
    };
  };
  connect();
}

// On a narrow screen, the graph opens on its centre.
all("[aria-label=Graph] a")[0]?.scrollIntoView({ block: "nearest", inline: "center" });
all("article.item")[0]?.classList.add("current");
