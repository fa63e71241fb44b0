// Keeps what was typed into a form until it is saved or discarded, whatever happens to the page meanwhile.

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field */

/** @param {HTMLFormElement} form */
const fieldsOf = (form) => /** @type {Field[]} */ ([...form.querySelectorAll("[name]:is(textarea, select, input):not([type=hidden], [type=password])")]);
const forms = () => [...document.querySelectorAll("form")].filter((form) => form.method === "post");

/**
 * @param {Field} field
 * @returns {field is HTMLInputElement & { type: "checkbox" }}
 */
const isCheckbox = (field) => field.type === "checkbox";

/** @param {Field} field */
const typedIn = (field) => (isCheckbox(field) ? String(field.checked) : field.value);

/** What the server put into it. @param {Field} field */
function savedIn(field) {
  if (field instanceof HTMLSelectElement) return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value ?? "";
  return isCheckbox(field) ? String(field.defaultChecked) : field.defaultValue;
}

/** Names a field by its form's operation and subject, which stay the same from one version to the next. @param {Field} field */
export function keyOf(field) {
  const { pathname, searchParams } = new URL(field.form?.getAttribute("action") ?? "", location.href);
  const subject = ["id", "project", "entity"].map((name) => searchParams.get(name));
  return `typed ${pathname} ${subject} ${field.name} ${isCheckbox(field) ? field.value : ""}`;
}

/** @param {Field} field */
export const labelOf = (field) => field.closest("label")?.firstChild?.textContent?.trim() || field.name.replaceAll("_", " ");

/** @type {(className: string, text: string) => HTMLElement} */
const line = (className, textContent) => Object.assign(document.createElement("div"), { className, textContent });

/** Shows, above its form, how someone else has changed a field since it read `before`. @type {(field: Field, before: string) => void} */
function showTheirChange(field, before) {
  const shown = Object.assign(document.createElement("div"), { className: "diff" });
  shown.append(line("", `“${labelOf(field)}” was changed meanwhile:`), line("removed", `- ${before}`), line("added", `+ ${savedIn(field)}`));
  field.form?.before(shown);
}

/** @type {(field: Field, typed: string) => void} */
const keep = (field, typed) => sessionStorage.setItem(keyOf(field), JSON.stringify({ typed, saved: savedIn(field) }));

/** After a refusal, its other fields are kept too, to show what someone else has changed in them. @param {HTMLFormElement} form */
export function keepAll(form) {
  for (const field of fieldsOf(form)) keep(field, typedIn(field));
}

/** @param {HTMLFormElement} form */
export function forgetTyped(form) {
  for (const field of fieldsOf(form)) sessionStorage.removeItem(keyOf(field));
  form.querySelector(".unsaved")?.remove();
}

export const forgetAllTyped = () => forms().forEach(forgetTyped);

/** Puts back what was typed into forms that the page has got afresh. */
export function restoreTyped() {
  for (const form of forms()) {
    for (const field of fieldsOf(form)) {
      const kept = sessionStorage.getItem(keyOf(field));
      if (!kept || field.dataset.restored) continue;
      field.dataset.restored = "true";
      /** @type {{ typed: string, saved: string }} */
      const { typed, saved } = JSON.parse(kept);
      if (typed === savedIn(field)) continue;
      if (saved !== savedIn(field)) showTheirChange(field, saved);
      form.closest("details")?.setAttribute("open", "");
      if (typed === saved) {
        sessionStorage.removeItem(keyOf(field));
        continue;
      }
      if (isCheckbox(field)) field.checked = typed === "true";
      else field.value = typed;
      keep(field, typed);
      if (!form.querySelector(".unsaved")) form.append(line("unsaved", "Not saved yet."));
    }
  }
}

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element ? target.closest("form") : null;
  // A search box changes its list without an event, so the whole form is read.
  for (const field of form?.method === "post" ? fieldsOf(form) : []) {
    if (typedIn(field) === savedIn(field)) sessionStorage.removeItem(keyOf(field));
    else keep(field, typedIn(field));
  }
});
