// Keyboard control, and the buttons that need a script.

import { undoWhenSent } from "./forms.js";
import { all, FIELDS, moveTo } from "./page.js";
import { isRepeatedKey, isSending } from "./slips.js";

/** @param {HTMLElement} control */
function press(control) {
  if (control.matches(FIELDS)) return control.focus();
  control.click();
  const [field] = control.matches("summary") ? all(FIELDS, control.parentElement) : [];
  field?.focus();
  if (field instanceof HTMLTextAreaElement) field.selectionStart = field.value.length;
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
  if (target.matches(FIELDS) || event.ctrlKey || event.metaKey || event.altKey) return;
  const isRepeat = isRepeatedKey(key);
  if (key === "j" || key === "k") {
    const items = all(".item:not([inert])");
    return moveTo(items[current ? items.indexOf(current) + (key === "j" ? 1 : -1) : 0]);
  }
  if (key === "u" && isSending()) return undoWhenSent();
  const control = all("[data-key]").findLast((it) => it.dataset.key === key && [null, current].includes(it.closest(".item")) && it.checkVisibility());
  // A held or doubled key must not decide on an item that nobody has read.
  if (!control || event.repeat || (isRepeat && control.matches("[formaction]")) || (isSending() && control.matches("a, button"))) return;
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
