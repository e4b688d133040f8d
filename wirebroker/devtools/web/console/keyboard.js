// One-key shortcuts. An element claims its key with `data-shortcut`.

import { closeButton, openDialog } from "./dialogs.js";
import { h } from "./dom.js";

const KEYS = [
  ["1 … 8", "Go to a page"],
  ["/", "Search or filter"],
  ["j  k", "Next or previous row; Enter opens it"],
  ["n", "New topic, record, fault or schema"],
  ["l", "Follow new records, or pause"],
  ["[  ]", "Previous or next page of records"],
  ["t", "Light or dark"],
  ["Ctrl+Enter", "Send a form"],
  ["Esc", "Close a form, or leave a field"],
];

export function showShortcuts() {
  const rows = KEYS.map(([keys, effect]) => [h("dt", h("kbd", keys)), h("dd", effect)]);
  openDialog("Keyboard", [h("dl.keys", rows), h("div.actions", closeButton("Close"))]);
}

function stepThroughRows(step) {
  const rows = [...document.querySelectorAll("main tbody tr:not(.detail)")]
    .map((row) => row.querySelector("a, button"))
    .filter(Boolean);
  const at = rows.findIndex((each) => each.closest("tr").contains(document.activeElement));
  rows[Math.max(at + step, 0)]?.focus();
}

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.key === "j" || event.key === "k") return stepThroughRows(event.key === "j" ? 1 : -1);
  const claimants = [...document.querySelectorAll("[data-shortcut]")];
  const target = claimants.find((each) => each.dataset.shortcut === event.key);
  if (!target || (event.repeat && !("repeats" in target.dataset))) return;
  event.preventDefault();
  if (target.matches("input")) target.select();
  else target.click();
}
