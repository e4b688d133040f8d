// The pieces that pages are made of.

import { h } from "./dom.js";
import { exact } from "./format.js";
import { icon } from "./icons.js";
import { choose, href } from "./routes.js";

const MOST_ROWS = 500;

export const badge = (text, tone = "") => h("span.badge", { class: tone }, text);
export const topicLink = (name, query) => h("a.name", { href: href("topics", name, query) }, name);
export const groupLink = (id) => h("a.name", { href: href("groups", id) }, id || '""');
export const button = (label, onclick, more = {}) =>
  h("button", { type: "button", onclick, ...more }, label);
export const primary = (label, onclick) =>
  button([icon("plus"), label], onclick, { class: "primary", "data-shortcut": "n" });

export function heading(title, note, ...actions) {
  return h("header.page", h("div", h("h1", title), h("p", note)), h("div.actions", actions));
}

export const crumbs = (section, label, name) => [
  h("a.crumb", { href: href(section) }, label),
  h("span.crumb", "/"),
  h("bdi", name),
];

export function card(title, body, ...actions) {
  const top = title && h("header", h("h2", title), h("div.actions", actions));
  return h("section.card", { "aria-label": title }, top, body);
}

export function stat(label, value, note, tone) {
  return h(
    "div.card.stat",
    h("span", label),
    h("strong", value),
    h("small", { class: tone }, note),
  );
}

export const empty = (symbol, title, hint) =>
  h("div.empty", icon(symbol), h("strong", title), h("p", hint));

export const problem = ({ code, message }) =>
  h("div.problem", { role: "alert" }, icon("alert"), h("span", message), code && h("code", code));

/** A source's value, under its error if it has one. The page says once that nothing answers. */
export function loaded({ value, error }, draw) {
  const trouble = error && error.code !== "UNREACHABLE" && problem(error);
  if (value === undefined) return trouble || h("div.loading", { "aria-label": "Loading" });
  return [trouble, draw(value)];
}

/** A column is `[title, cell, class]`. */
export function table(columns, rows, keyOf) {
  const line = (row) =>
    h(
      "tr",
      { "data-key": keyOf(row) },
      columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))),
    );
  return h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([title, , kind]) => h("th", { class: kind }, title)),
        ),
      ),
      h("tbody", rows.slice(0, MOST_ROWS).map(line)),
    ),
    rows.length > MOST_ROWS && h("footer", `The first ${MOST_ROWS} of ${exact(rows.length)}.`),
  );
}

/** `onText(text, isEntered)` hears of every change, and of Enter. */
export function searchBox(value, placeholder, onText) {
  const onsubmit = (event) => {
    event.preventDefault();
    onText(event.currentTarget.elements[0].value, true);
  };
  const oninput = ({ target }) => onText(target.value, false);
  const attributes = { type: "search", value, placeholder, "aria-label": placeholder, oninput };
  return h(
    "form.search",
    { onsubmit },
    icon("search"),
    h("input", { ...attributes, "data-shortcut": "/", spellcheck: "false" }),
  );
}

export const filterBox = (query, placeholder) =>
  searchBox(query.filter, placeholder, (filter) => choose({ filter }, true));

export const options = (choices, chosen) =>
  choices.map(([value, label = value]) =>
    h("option", { value, selected: value === chosen }, label),
  );

export const toggle = (name, label, isOn) =>
  button(label, () => choose({ [name]: isOn ? "" : "1" }), { "aria-pressed": `${isOn}` });

export const holds = (text, wanted = "") => text.toLowerCase().includes(wanted.toLowerCase());

export function places(partitions) {
  const byTopic = Map.groupBy(partitions, (each) => each.topic);
  if (!byTopic.size) return h("span.absent", "none");
  return [...byTopic].map(([topic, own]) =>
    h("div", topicLink(topic), " ", h("span.dim", own.map((each) => each.partition).join(", "))),
  );
}
