// One subject: a version of its schema, or the difference between two.

import { actionButton, copyButton } from "../actions.js";
import { get } from "../api.js";
import { h, memo } from "../dom.js";
import { counted } from "../format.js";
import { icon } from "../icons.js";
import * as parts from "../parts.js";
import { choose, isShowing } from "../routes.js";
import { fromRegistry, Source } from "../sources.js";
import { table } from "../table.js";
import { registerSchema } from "./schema_form.js";
import { diffText, schemaText, TYPE_NAMES } from "./schema_text.js";
import { modeBadge, registryOff } from "./schemas.js";

const { badge, card, crumbs, empty, heading, loaded, notice, options, subjectLink } = parts;
const CONTEXT = /^:\.[^:]*:/;

/** A version may be missing while its subject is not, and a soft-deleted one outlives its subject. */
async function load(subject, query, before, signal) {
  const [summary] = await get("schemas", { subject }, signal);
  const read = (version) => get("schemas/version", { subject, version }, signal);
  try {
    const shown = await read(query.version);
    if (!query.compare) return { summary, shown };
    const base = await read(query.compare);
    const key = `${base.guid} ${shown.guid}`; // After a reset, a number may mean another schema.
    if (before?.diff?.key === key) return { summary, shown, diff: before.diff };
    const versions = { subject, old: base.version, new: shown.version };
    return { summary, shown, diff: { key, lines: await get("schemas/diff", versions, signal) } };
  } catch (error) {
    if (error.code !== "RESOURCE_NOT_FOUND") throw error;
    return { summary, missing: error.message };
  }
}

function toolbar(versions, query) {
  const current = query.version ?? `${versions.at(-1)}`;
  const menu = (label, name, first, text) => {
    const live = versions.map(String).reverse();
    const numbers = new Set([...live, query[name]].filter(Boolean));
    const choices = [...numbers]
      .filter((number) => name === "version" || number !== current || number === query.compare)
      .map((number) => [number, text(number)]);
    const onchange = ({ target }) => choose({ [name]: target.value });
    // With a key of its choices, since a menu that is patched keeps its place and not its value.
    const attributes = { "aria-label": label, onchange, "data-key": `${name} ${choices}` };
    return h("select", attributes, options([["", first], ...choices], query[name] ?? ""));
  };
  return h(
    "div.toolbar",
    menu("Version", "version", "Latest version", (number) => `Version ${number}`),
    (versions.length > 1 || query.compare) &&
      menu(
        "Compare with",
        "compare",
        "Compare with…",
        (number) => `Changes from version ${number}`,
      ),
    query.compare && parts.toggle("whole", "All lines", Boolean(query.whole)),
  );
}

function facts({ version, id, guid, schema_type: type }) {
  const all = { Version: version, "Schema id": id, Type: TYPE_NAMES[type], GUID: h("code", guid) };
  const fact = ([name, value]) => h("div", h("dt", name), h("dd", value));
  return card(null, h("dl.properties", Object.entries(all).map(fact)));
}

function references({ subject: parent, references: all }) {
  const context = parent.match(CONTEXT)?.[0] ?? "";
  const link = ({ subject, version }) =>
    subjectLink(CONTEXT.test(subject) ? subject : context + subject, version);
  const columns = [
    ["Name", (each) => each.name, "mono"],
    ["Subject", link],
    ["Version", (each) => each.version, "number", (each) => each.version],
  ];
  const list = () => table(columns, all, (each) => each.name);
  return all.length > 0 && card("References", list());
}

function changes({ key, lines }, version, query) {
  const count = (sign) => lines.filter((line) => line[0] === sign).length;
  const [added, removed] = [count("+"), count("-")];
  return card(
    `From version ${query.compare} to version ${version}`,
    added + removed
      ? memo("pre", "diff", [key, query.whole], () => diffText(lines, Boolean(query.whole)))
      : empty("schemas", "No difference", "Their text and references are the same."),
    added > 0 && badge(`${counted(added, "line")} added`, "good"),
    removed > 0 && badge(`${counted(removed, "line")} removed`, "bad"),
  );
}

function body({ summary, shown, diff, missing }, query) {
  const versions = summary?.versions ?? [];
  if (missing)
    return card(null, empty("schemas", `No such ${summary ? "version" : "subject"}`, missing));
  const text = () => memo("pre", "schema", shown.guid, () => schemaText(shown));
  return [
    !versions.includes(shown.version) &&
      notice("warn", "This version is soft-deleted. Records that name it are still decoded."),
    facts(shown),
    references(shown),
    diff ? changes(diff, shown.version, query) : card("Schema", text(), copyButton(shown.schema)),
  ];
}

function newVersion(subject) {
  const open = async () => {
    const latest = await get("schemas/version", { subject });
    if (isShowing("schemas", subject)) registerSchema(latest);
  };
  const more = { class: "primary", "data-shortcut": "n" };
  return actionButton([icon("plus"), "New version"], `subject ${subject}`, open, more);
}

let latest; // Outlives a change of version, so that the heading and the menus do not blink.

export function subjectPage({ name, query }, isSamePage) {
  const known = isSamePage ? (latest.source.value?.summary ?? latest.known) : undefined;
  const source = new Source(fromRegistry((signal) => load(name, query, source.value, signal)));
  latest = { source, known };
  const note = ({ versions, compatibility, mode }) => [
    counted(versions.length, "version"),
    h("span", "Compatibility ", badge(compatibility, "accent")),
    h("span", "Mode ", modeBadge(mode)),
  ];
  const draw = () => {
    const title = crumbs("schemas", "Schemas", name);
    if (source.value === null) return [heading(title), registryOff()];
    const summary = source.value ? source.value.summary : known;
    return [
      heading(title, summary && note(summary), summary && newVersion(name)),
      summary && toolbar(summary.versions, query),
      loaded(source, (value) => body(value, query)),
    ];
  };
  return { sources: [source], draw };
}
