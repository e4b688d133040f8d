// The pieces that pages are made of.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { choose, href } from "./routes.js";

export const badge = (text, tone = "") => h("span.badge", { class: tone }, text);
export const topicLink = (name, query) => h("a.name", { href: href("topics", name, query) }, name);
export const groupLink = (id) => h("a.name", { href: href("groups", id) }, id || '""');
export const subjectLink = (subject, version) =>
  h("a.name", { href: href("schemas", subject, { version }) }, subject);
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

export const problem = ({ code, message, details }) =>
  h(
    "div.problem",
    { role: "alert" },
    icon("alert"),
    h("span", message),
    code && h("code", code),
    details &&
      h(
        "ul",
        details.map((each) => h("li", each)),
      ),
  );

export const notice = (tone, ...content) =>
  h("div.notice", { class: tone, role: "status" }, content);

/** A source's value, under its error if it has one. The page says once that nothing answers. */
export function loaded({ value, error }, draw) {
  const trouble = error && error.code !== "UNREACHABLE" && problem(error);
  if (value === undefined && error) return trouble || empty("alert", "Unknown", error.message);
  if (value === undefined) return h("div.loading", { "aria-label": "Loading" });
  return [trouble, draw(value)];
}

export function offlineCoordinators({ value }, what) {
  if (!value?.coordinators.offline) return null;
  const { topic, offline, count } = value.coordinators;
  const message =
    `${offline} of the ${count} partitions of ${topic} ${offline === 1 ? "is" : "are"} offline, ` +
    `so the ${what} that ${offline === 1 ? "it coordinates" : "they coordinate"} are unknown.`;
  return problem({ message });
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

export function holds(text, wanted = "") {
  const folded = text.toLowerCase();
  return wanted
    .toLowerCase()
    .split(/\s+/)
    .every((word) => folded.includes(word));
}

export function places(partitions) {
  const byTopic = Map.groupBy(partitions, (each) => each.topic);
  if (!byTopic.size) return h("span.absent", "none");
  return [...byTopic].map(([topic, own]) =>
    h("div", topicLink(topic), " ", h("span.dim", own.map((each) => each.partition).join(", "))),
  );
}
