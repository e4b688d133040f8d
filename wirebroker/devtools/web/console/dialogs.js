// Forms, questions, and word of how an action went.

import { h, patch } from "./dom.js";
import { button, options, problem } from "./parts.js";
import { reload } from "./sources.js";

const TOAST_MS = 4000;

export function toast(message, isError = false) {
  const element = h("div.toast", { class: isError && "bad" }, message);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), isError ? 2 * TOAST_MS : TOAST_MS);
}

/** A click handler. `work` returns what to tell the user. */
export function action(work) {
  let isBusy = false;
  return async () => {
    if (isBusy) return;
    isBusy = true;
    try {
      toast(await work());
    } catch (error) {
      toast(error.message, true);
    }
    isBusy = false;
    reload();
  };
}

export function openDialog(title, content) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", title), content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeButton = (label) =>
  button(label, ({ target }) => target.closest("dialog").close());

/** A refusal leaves the form open, with all that was typed. */
export function ask({ title, note, fields = [], verb, isHarmful = false, submit }) {
  const outcome = h("div.outcome");
  const confirm = h("button", { class: isHarmful ? "harmful" : "primary" }, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    if (confirm.ariaBusy) return;
    confirm.ariaBusy = "true";
    try {
      toast(await submit(Object.fromEntries(new FormData(form))));
      dialog.close();
      reload();
    } catch (error) {
      patch(outcome, problem(error));
    }
    confirm.ariaBusy = null;
  };
  const form = h(
    "form",
    { onsubmit },
    note && h("p", note),
    h("div.fields", fields),
    outcome,
    h("div.actions", closeButton("Cancel"), confirm),
  );
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  const dialog = openDialog(title, form);
}

export function field(label, control, width = "half") {
  control.id = `field-${control.name}`;
  return h("div.field", { class: width }, h("label", { for: control.id }, label), control);
}

const UNAIDED = { autocomplete: "off", spellcheck: "false" };

export const input = (name, more = {}) => h("input", { name, ...UNAIDED, ...more });
export const lines = (name, more = {}) => h("textarea", { name, rows: 3, ...UNAIDED, ...more });
export const select = (name, choices, chosen) => h("select", { name }, options(choices, chosen));
export const whole = (name, more = {}) => input(name, { type: "number", min: 0, ...more });
export const numberOf = (text) => (text === "" ? undefined : Number(text));

export function pairsOf(text, label) {
  return text
    .split(/\r?\n/)
    .filter((line) => line.trim())
    .map((line) => {
      const at = line.indexOf("=");
      if (at < 1) throw new Error(`${label}: "${line}" is not of the form name=value.`);
      return [line.slice(0, at).trim(), line.slice(at + 1)];
    });
}
