// What clients' traffic shows that will hurt in production.

import { h } from "../dom.js";
import { counted } from "../format.js";
import { badge, card, loaded } from "../parts.js";
import { table } from "../table.js";

const COLUMNS = [
  ["Finding", (each) => badge(each.code, "warn")],
  ["Client", (each) => each.client_id],
  ["What was seen", (each) => each.message, "prose"],
];

export function findingsCard(source) {
  if (!source.value?.length && (!source.error || source.error.code === "UNREACHABLE")) return null;
  const list = (all) => table(COLUMNS, all, (each) => all.indexOf(each), { rowsAtOnce: 5 });
  const count = source.value && h("span.dim", counted(source.value.length, "finding"));
  return card("Findings", loaded(source, list), count);
}
