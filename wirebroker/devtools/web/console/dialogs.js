// Forms and questions.

import { toast } from "./actions.js";
import { h, patch } from "./dom.js";
import { button, notice, options, problem } from "./parts.js";
import { reload } from "./sources.js";

/** There is one at a time. */
export function openDialog(title, content) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", title), content);
  if (document.querySelector("dialog[open]")) return dialog;
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeButton = (label) =>
  button(label, ({ target }) => target.closest("dialog").close());

/**
 * A refusal leaves the form open, with all that was typed.
 *
 * `submit(typed, signal)` returns what to tell the user. If it heeds the signal, `cancelled` is
 * what to tell them then; if not, the form says that it cannot be cancelled. `preview(typed)`
 * returns what the form would do.
 */
export function ask({ title, note, fields = [], verb, isHarmful, submit, cancelled, ...more }) {
  const { preview, previewVerb = "Preview", isWide = false } = more;
  const outcome = h("div.outcome");
  const cancel = closeButton("Cancel");
  const confirm = h("button", { class: isHarmful ? "harmful" : "primary" }, verb);
  const typed = () => Object.fromEntries(new FormData(form));
  let pending;
  let changes = 0; // A preview that arrives after one is of other text.

  const show = (content) => {
    patch(outcome, content);
    outcome.scrollIntoView({ block: "nearest" }); // A long form scrolls.
  };
  const setPending = (controller) => {
    pending = controller;
    confirm.ariaBusy = controller ? "true" : null;
    cancel.textContent = controller && !cancelled ? "Close" : "Cancel";
    const isFinal = controller && !cancelled;
    patch(outcome, isFinal && notice("", "This has begun, and goes on if you close the form."));
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    if (pending) return;
    changes++;
    setPending(new AbortController());
    const { signal } = pending;
    try {
      const done = await submit(typed(), signal);
      setPending(undefined);
      toast(done);
      dialog.close();
    } catch (error) {
      setPending(undefined);
      if (signal.aborted) toast(cancelled);
      else if (dialog.open) show(problem(error));
      else toast(error.message, true);
    }
    reload();
  };
  const showPreview = async () => {
    if (pending || !form.reportValidity()) return;
    patch(outcome, h("div.loading"));
    const own = ++changes;
    const shown = await preview(typed()).catch(problem);
    if (own === changes) show(shown);
  };
  const oninput = () => {
    changes++;
    if (preview && !pending) patch(outcome);
  };
  const form = h(
    "form",
    { onsubmit, oninput },
    note && h("p", note),
    h("div.fields", fields),
    outcome,
    h("div.actions", cancel, preview && button(previewVerb, showPreview), confirm),
  );
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  const dialog = openDialog(title, form);
  dialog.classList.toggle("large", isWide);
  dialog.addEventListener("close", () => cancelled && pending?.abort());
}

export function field(label, control, width = "half") {
  control.id = `field-${control.name}`;
  return h("div.field", { class: width }, h("label", { for: control.id }, label), control);
}

/** A hidden field keeps what was typed, and is neither validated nor sent. */
export function showField(element, isShown) {
  element.hidden = !isShown;
  for (const control of element.querySelectorAll("input, select")) control.disabled = !isShown;
}

export const suggestions = (id, values) =>
  h(
    "datalist",
    { id },
    values.map((value) => h("option", { value })),
  );

const UNAIDED = { autocomplete: "off", spellcheck: "false" };

export const input = (name, more = {}) => h("input", { name, ...UNAIDED, ...more });
export const lines = (name, more = {}) => h("textarea", { name, rows: 3, ...UNAIDED, ...more });
export const select = (name, choices, chosen) => h("select", { name }, options(choices, chosen));
export const whole = (name, more = {}) => input(name, { type: "number", min: 0, ...more });
export const numberOf = (text) => (text === "" ? undefined : Number(text));
/** For a whole number that a double may not hold. */
export const longWhole = (name, more = {}) =>
  input(name, { inputmode: "numeric", pattern: " *[0-9]+ *", title: "A whole number", ...more });
export const longOf = (text) => (text === "" ? undefined : BigInt(text));
export const checkbox = (name, label) =>
  h("label.check.full", h("input", { name, type: "checkbox" }), label);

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
