// Search boxes for long lists. Searching narrows a list, and never changes what is chosen unseen.

const LONG_LIST = 12;

/** @param {(words: string) => void} narrow */
function searchBox(narrow) {
  const search = Object.assign(document.createElement("input"), { type: "search", placeholder: "Find…", ariaLabel: "Narrow the list" });
  search.addEventListener("input", () => narrow(search.value.trim().toLowerCase()));
  return search;
}

/** @param {HTMLSelectElement} list */
function searchDropDown(list) {
  const options = [...list.options];
  const search = searchBox((words) => {
    const matching = options.filter((option) => option.text.toLowerCase().includes(words));
    const [only] = words && matching.length === 1 ? matching : [];
    const chosen = only ?? list.selectedOptions[0];
    list.replaceChildren(...options.filter((option) => option === chosen || matching.includes(option)));
    list.value = chosen?.value ?? "";
    // Enter must not send a choice that the typed words do not name.
    const isNamed = chosen && matching.includes(chosen);
    search.setCustomValidity(isNamed ? "" : matching.length ? "Choose one from the list." : "Nothing matches.");
  });
  list.addEventListener("change", () => search.setCustomValidity(""));
  list.after(search);
}

/** @param {Element} group */
function searchCheckboxes(group) {
  const search = searchBox((words) => {
    for (const label of group.querySelectorAll("label")) {
      label.hidden = !label.textContent.toLowerCase().includes(words) && !label.querySelector(":checked");
    }
  });
  search.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  group.before(search);
}

export function makeListsSearchable() {
  for (const list of document.querySelectorAll(":is(select[data-long], .several > div):not([data-searchable])")) {
    if (list.children.length <= LONG_LIST) continue;
    if (list instanceof HTMLSelectElement) searchDropDown(list);
    else searchCheckboxes(list);
    list.setAttribute("data-searchable", "");
  }
}
