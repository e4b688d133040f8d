// Tables, which sort by any column that has a title.

import { h, memo } from "./dom.js";
import { exact, lessThan } from "./format.js";
import { button } from "./parts.js";
import { redraw } from "./sources.js";

const ROWS_AT_ONCE = 1000;
const COLLATOR = new Intl.Collator("en", { numeric: true });
const views = new Map(); // By a table's titles: its order, and how many rows it shows.

function sorted(rows, [, cell, , keyOf], direction) {
  const textOf = (row) => h("td", cell(row)).textContent;
  const keys = new Map(rows.map((row) => [row, (keyOf ?? textOf)(row) ?? null]));
  return rows.toSorted((one, other) => {
    const [a, b] = [keys.get(one), keys.get(other)];
    if (a === null || b === null) return (a === null) - (b === null); // Unknown goes last.
    return direction * (typeof a === "string" ? COLLATOR.compare(a, b) : lessThan(a, b));
  });
}

/** A column for a whole number, or null. */
export const numberColumn = (title, of) => [title, (row) => exact(of(row)), "number", of];

/**
 * A column is `[title, cell, class, sort key]`; without a key it sorts by its text.
 * With `isFixed`, a row never changes, so it is built only once.
 */
export function table(columns, rows, keyOf, { isFixed = false, rowsAtOnce = ROWS_AT_ONCE } = {}) {
  const name = columns.map(([title]) => title).join();
  if (!views.has(name)) views.set(name, { column: -1, direction: 0, limit: rowsAtOnce });
  const view = views.get(name);
  const change = (changes) => () => {
    Object.assign(view, changes);
    redraw();
  };
  const head = ([title, , kind], column) => {
    const direction = view.column === column ? view.direction : 0;
    const first = kind?.includes("number") ? -1 : 1;
    const next = { 0: first, [first]: -first, [-first]: 0 }[direction];
    return h(
      "th",
      { class: kind, "aria-sort": { 1: "ascending", "-1": "descending" }[direction] },
      title && button(title, change({ column, direction: next }), { "data-repeats": true }),
    );
  };
  const build = (row) =>
    h(
      "tr",
      { "data-key": keyOf(row) },
      columns.map(([title, cell, kind]) =>
        h("td", { class: kind, "data-title": title }, cell(row)),
      ),
    );
  const line = (row) => (isFixed ? memo("tr", keyOf(row), 0, () => build(row)) : build(row));
  const inOrder = view.direction ? sorted(rows, columns[view.column], view.direction) : rows;
  return [
    h(
      "div.scroll",
      h(
        "table.list",
        h("thead", h("tr", columns.map(head))),
        h("tbody", inOrder.slice(0, view.limit).map(line)),
      ),
    ),
    rows.length > view.limit &&
      h(
        "footer",
        `The first ${exact(view.limit)} of ${exact(rows.length)}.`,
        button("Show more", change({ limit: view.limit + rowsAtOnce })),
      ),
  ];
}
