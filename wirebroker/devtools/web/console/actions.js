// Buttons that change something, and word of how it went.

import { h } from "./dom.js";
import { button } from "./parts.js";
import { redraw, reload } from "./sources.js";

const TOAST_MS = 4000;
const busy = new Map(); // From what is being changed to the label of the button that does it.

export function toast(message, isError = false) {
  const element = h("div.toast", { class: isError && "bad" }, message);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), isError ? 2 * TOAST_MS : TOAST_MS);
}

/** A page that is neither on localhost nor on HTTPS has no clipboard. */
export function copyButton(text) {
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => toast("Copied"),
      (error) => toast(error.message, true),
    );
  return text && navigator.clipboard && button("Copy", copy, { class: "quiet" });
}

/** `work` returns what to tell the user. Meanwhile, no button for the same `subject` acts. */
export function actionButton(label, subject, work, more = {}) {
  const onclick = async () => {
    if (busy.has(subject)) return;
    busy.set(subject, label);
    redraw();
    try {
      const outcome = await work();
      if (outcome) toast(outcome);
    } catch (error) {
      toast(error.message, true);
    }
    await reload();
    busy.delete(subject);
    redraw();
  };
  return button(label, onclick, {
    ...more,
    "aria-disabled": busy.has(subject) && "true",
    "aria-busy": busy.get(subject) === label && "true",
  });
}

/** The first click of a double click may put another button under the pointer. */
export function ignoreRepeatedClick(event) {
  const control = event.target.closest?.("button, a");
  if (event.detail > 1 && control && !("repeats" in control.dataset)) {
    event.preventDefault();
    event.stopPropagation();
  }
}
