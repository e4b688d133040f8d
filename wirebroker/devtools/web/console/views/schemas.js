// The list of the schema registry's subjects.

import { h } from "../dom.js";
import { counted } from "../format.js";
import * as parts from "../parts.js";
import { cluster, fromRegistry, polled, Source } from "../sources.js";
import { numberColumn, table } from "../table.js";
import { registerSchema } from "./schema_form.js";
import { TYPE_NAMES } from "./schema_text.js";

const { badge, card, empty, filterBox, heading, holds, loaded, primary, subjectLink } = parts;

export const modeBadge = (mode) => badge(mode, mode === "READWRITE" ? "" : "warn");

export function registryAddress() {
  const url = cluster.value?.schema_registry_url;
  return url && h("span.address", "Schema registry at ", h("code", url));
}

export function registryOff() {
  const command = h("code", "wirebroker serve --registry-port 8081");
  const call = h("code", "Cluster(schema_registry=True)");
  const hint = ["Turn it on with ", command, ", or in Python with ", call, "."];
  return card(null, empty("schemas", "The schema registry is off", hint));
}

const typeOf = (each) => TYPE_NAMES[each.schema_type];
const COLUMNS = [
  ["Subject", (each) => subjectLink(each.subject), "", (each) => each.subject],
  ["Type", typeOf, "tight", typeOf],
  numberColumn("Versions", (each) => each.versions.length),
  ["Latest id", (each) => each.latest_id, "number", (each) => each.latest_id],
  ["Compatibility", (each) => each.compatibility, "", (each) => each.compatibility],
  ["Mode", (each) => modeBadge(each.mode), "last", (each) => each.mode],
];

/** The list can be long, so it is not asked for again at each letter typed into the filter. */
class Subjects extends Source {
  refresh() {
    return super.refresh(false);
  }
}

let subjects; // Outlives a change of filter, which changes the address.

export function schemasPage({ query }, isSamePage) {
  if (!isSamePage) subjects = new Subjects(fromRegistry(polled("schemas")));
  const list = (all) => {
    const shown = all.filter((each) => holds(each.subject, query.filter));
    if (shown.length) return table(COLUMNS, shown, (each) => each.subject, { rowsAtOnce: 200 });
    if (query.filter) return empty("search", "No subject matches", "Try fewer letters.");
    return empty("schemas", "No schemas yet", "Register one here, or from a client.");
  };
  const draw = () => {
    if (subjects.value === null) return [heading("Schemas"), registryOff()];
    return [
      heading(
        "Schemas",
        subjects.value && [counted(subjects.value.length, "subject"), registryAddress()],
        filterBox(query, "Filter by name"),
        primary("New subject", () => registerSchema()),
      ),
      card(null, loaded(subjects, list)),
    ];
  };
  return { sources: [subjects], draw };
}
