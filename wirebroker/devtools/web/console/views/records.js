// A topic's records, a row each. A row opens to show the whole record.

import { h } from "../dom.js";
import { bytes, counted, moment } from "../format.js";
import { icon } from "../icons.js";
import { badge, button, card, empty, loaded, options, problem, searchBox } from "../parts.js";
import { choose, href } from "../routes.js";
import { redraw } from "../sources.js";
import { Feed, placeOf } from "./feed.js";

const STATE_TONES = { aborted: "bad", open: "warn" };
const FORM_NAMES = { json: "JSON", text: "Text", hex: "Hex" };
const previousPages = new Map(); // From the start of a page to that of the one before.

function download(payload, name) {
  const address = URL.createObjectURL(new Blob([payload.bytes]));
  h("a", { href: address, download: name }).click();
  URL.revokeObjectURL(address);
}

function pane(label, payload, record, forms) {
  const form = forms[label] ?? payload.kind;
  const show = (each) => () => {
    forms[label] = each;
    redraw();
  };
  const file = `${record.topic}-${record.partition}-${record.offset}.${label.toLowerCase()}`;
  return h(
    "div.pane",
    { class: label.toLowerCase() },
    h(
      "header",
      h("h3", label),
      !payload.isNull && [
        h("span.dim", bytes(payload.bytes.length)),
        h(
          "div.segments",
          payload.forms.map((each) =>
            button(FORM_NAMES[each], show(each), { "aria-pressed": `${each === form}` }),
          ),
        ),
        button("Download", () => download(payload, file), { class: "quiet" }),
      ],
    ),
    h("pre", { class: form }, payload.whole(form)),
  );
}

function detail(record, forms) {
  const { topic, partition, offset, headers } = record;
  const header = ({ key, value }) => [h("dt", key), h("dd", value.whole(value.kind))];
  return h(
    "tr.detail",
    { "data-key": `${placeOf(record)} detail` },
    h(
      "td",
      { colspan: 5 },
      h(
        "div.panes",
        pane("Value", record.value, record, forms),
        h(
          "div.side",
          pane("Key", record.key, record, forms),
          headers.length > 0 &&
            h("div.pane", h("header", h("h3", "Headers")), h("dl.headers", headers.map(header))),
          h(
            "p.dim",
            `Timestamp ${record.timestamp} · `,
            h("a", { href: href("topics", topic, { partition, offset }) }, "Link to this record"),
          ),
        ),
      ),
    ),
  );
}

function recordTable(records, opened) {
  const rows = (record) => {
    const place = placeOf(record);
    const forms = opened.get(place);
    const onclick = () => {
      if (!getSelection().isCollapsed) return; // The click ended a drag over some text.
      if (!opened.delete(place)) opened.set(place, {});
      redraw();
    };
    const kind = `${record.state}${record.isNew ? " new" : ""}`;
    return [
      h(
        "tr.record",
        { "data-key": place, class: kind, onclick },
        h(
          "td",
          h(
            "button.opener",
            { "aria-expanded": `${Boolean(forms)}` },
            icon("open"),
            `${record.offset}`,
          ),
        ),
        h("td", h("span.chip", record.partition)),
        h("td.dim", moment(record.timestamp)),
        h("td.mono", record.key.preview()),
        h(
          "td.mono",
          record.state !== "committed" && badge(record.state, STATE_TONES[record.state]),
          h("span.preview", record.value.preview()),
        ),
      ),
      forms && detail(record, forms),
    ];
  };
  const titles = ["Offset", "Partition", "Time", "Key", "Value"];
  return h(
    "div.scroll",
    h(
      "table.records",
      h(
        "thead",
        h(
          "tr",
          titles.map((title) => h("th", title)),
        ),
      ),
      h("tbody", records.map(rows)),
    ),
  );
}

function nothing(page, query) {
  if (page.isSearching) return h("div.loading");
  if (query.live)
    return empty("overview", "Waiting for records", "New ones appear as they arrive.");
  if (query.search)
    return empty("search", "No record matches", "Keys, values and headers were read.");
  return empty("topics", "No records here", "Produce one with the button above, or from a client.");
}

function footer(page, query) {
  const shown = counted(page.records.length, "record");
  if (query.live) {
    const skips = page.hasSkipped && " Some came too fast to show.";
    return h("footer", h("span", `Following the end: the latest ${shown}.`, skips));
  }
  const searched = `${page.isSearching ? "Searching: " : ""}${shown} among ${counted(page.scanned, "record")} read`;
  const forward = () => {
    previousPages.set(page.next, query.from);
    choose({ from: page.next });
  };
  const back = () => choose({ from: previousPages.get(query.from) });
  const [backward, onward] = query.order === "oldest" ? ["Older", "Newer"] : ["Newer", "Older"];
  return h(
    "footer",
    h("span", query.search ? searched : shown),
    h(
      "div.actions",
      button(previousPages.has(query.from) || !query.from ? backward : "First page", back, {
        disabled: !query.from,
        "data-shortcut": "[",
      }),
      button(onward, forward, { disabled: !page.next || page.isSearching, "data-shortcut": "]" }),
    ),
  );
}

function toolbar(topic, query) {
  const afresh = (changes) => choose({ from: "", ...changes });
  const menu = (label, name, choices, more = {}) =>
    h(
      "select",
      { "aria-label": label, onchange: (e) => afresh({ [name]: e.target.value, ...more }) },
      options(choices, query[name] ?? ""),
    );
  const partitions = (topic.value?.partitions ?? []).map(({ index }) => [
    `${index}`,
    `Partition ${index}`,
  ]);
  return h(
    "div.toolbar",
    searchBox(
      query.search,
      "Search keys, values and headers",
      (search, isEntered) => (isEntered || !search) && afresh({ search }),
    ),
    menu("Partition", "partition", [["", "All partitions"], ...partitions], { offset: "" }),
    query.partition &&
      h("input.offset", {
        "data-key": "offset",
        "aria-label": "From offset",
        placeholder: "From offset",
        value: query.offset,
        onchange: ({ target }) => afresh({ offset: target.value.trim(), live: "" }),
      }),
    menu(
      "Order",
      "order",
      [
        ["", "Newest first"],
        ["oldest", "Oldest first"],
      ],
      { live: "" },
    ),
    menu("Transactions", "committed", [
      ["", "All records"],
      ["1", "Committed only"],
    ]),
    button(
      h("span.pulse", { class: !query.live && "off" }, "Live"),
      () => afresh({ live: query.live ? "" : "1", order: "", offset: "" }),
      { "aria-pressed": `${Boolean(query.live)}`, "data-shortcut": "l" },
    ),
  );
}

export function recordsTab(name, topic, query) {
  const feed = new Feed(name, query);
  const opened = new Map([[`${query.partition}:${query.offset}`, {}]]);
  const list = (page) => [
    page.unavailable.length > 0 &&
      problem({ message: `Left out, having no leader: partition ${page.unavailable.join(", ")}.` }),
    page.records.length ? recordTable(page.records, opened) : nothing(page, query),
    footer(page, query),
  ];
  return {
    sources: [feed],
    restart: () => feed.restart(),
    draw: () => [toolbar(topic, query), card(null, loaded(feed, list))],
  };
}
