// The tab that searches, pages through and follows a topic's records.

import { toast } from "../actions.js";
import { h } from "../dom.js";
import { counted, exact, listed } from "../format.js";
import { button, card, empty, loaded, notice, options, problem, searchBox } from "../parts.js";
import { choose } from "../routes.js";
import { cursorOf, Feed, offsetOf, placeOf } from "./feed.js";
import { recordTable } from "./record_table.js";

const NO_PLACE = { from: "", until: "", offset: "", time: "" };
const LISTED_RANGES = 6;

const span = (first, stop) =>
  first < stop ? `offsets ${exact(first)} to ${exact(BigInt(stop) - 1n)}` : "no offsets";

/** Why the record that was asked for is not the first on the page. */
function missedJump({ records, ranges, isSearching }, query) {
  if (query.from || query.until || isSearching || !ranges.length) return null;
  const isFiltered = query.search || query.field;
  if (query.time) return !records.length && !isFiltered && "No record is from that time or later.";
  if (!query.offset) return null;
  const [{ partition, start_offset: start, end_offset: end }] = ranges;
  const offset = offsetOf(query);
  if (offset < start || offset >= end) {
    return `Partition ${partition} has no offset ${exact(offset)}: it holds ${span(start, end)}.`;
  }
  if (isFiltered || records.some((record) => BigInt(record.offset) === offset)) return null;
  return (
    `Offset ${exact(offset)} has no record to show: it was compacted, or is a transaction's ` +
    `${query.committed ? "marker or aborted record" : "marker"}. ` +
    `Partition ${partition} holds ${span(start, end)}.`
  );
}

function catchUpText({ arrived, skipped }) {
  if (!arrived) return "Nothing arrived during the pause.";
  if (!skipped) return `${counted(arrived, "record")} arrived during the pause.`;
  return (
    `More arrived during the pause than fit here: ${counted(skipped, "offset")} before the ` +
    `latest ${counted(arrived, "record")} went unseen. Older leads to them.`
  );
}

function news(page, query, onShow) {
  if (query.live) return page?.catchUp && notice("accent", catchUpText(page.catchUp));
  const text = query.search || query.field ? "New records match." : "New records have arrived.";
  return page?.hasNews && notice("accent", text, button("Show them", onShow));
}

function notices(page, topic, query) {
  const covered = new Set([...page.ranges.map((range) => range.partition), ...page.unavailable]);
  const isNarrowed = query.partition || query.offset;
  const others = isNarrowed ? [] : topic.partitions.filter(({ index }) => !covered.has(index));
  const jump = missedJump(page, query);
  return [
    page.unavailable.length > 0 &&
      problem({ message: `Left out, having no leader: partition ${listed(page.unavailable)}.` }),
    others.length > 0 &&
      !query.live &&
      notice("warn", `This page leaves out partition ${listed(others.map(({ index }) => index))}.`),
    jump && notice("warn", jump),
  ];
}

function nothing(page, query) {
  if (page.isSearching) return h("div.loading");
  if (query.live)
    return empty("overview", "Waiting for records", "New ones appear as they arrive.");
  if (query.search || query.field) {
    return empty("search", "No record matches", "The range that was searched is below.");
  }
  if (page.ranges.some((range) => range.start_offset < range.end_offset)) {
    return empty("topics", "No records on this page", "Older and Newer lead to the others.");
  }
  if (page.unavailable.length) return empty("alert", "Unknown", "Only a leader can tell.");
  return empty("topics", "No records here", "Produce one with the button above, or from a client.");
}

function searchedRange({ ranges, unavailable }, query) {
  const isWhole = (r) => r.from_offset <= r.start_offset && r.to_offset >= r.end_offset;
  const each = (r) => `${span(r.from_offset, r.to_offset)} of partition ${r.partition}`;
  const read = ranges.filter((range) => range.from_offset < range.to_offset);
  const which = query.committed ? "the committed records in " : "";
  const extent =
    ranges.every(isWhole) && !unavailable.length ? "all that is held" : "a part of what is held";
  return read.length > 0 && `Searched ${which}${listed(read.map(each), LISTED_RANGES)}: ${extent}.`;
}

function summary(page, query, isPaused) {
  const shown = counted(page.records.length, "record");
  const isFiltered = query.search || query.field;
  const skips = page.tooFast > 0 && ` ${counted(page.tooFast, "offset")} went by too fast to show.`;
  let count = shown;
  if (query.live) count = `Following the end: the latest ${shown}.`;
  else if (isPaused) count = `Paused: ${shown}.`;
  else if (isFiltered) count = `${shown} among ${counted(page.scanned, "record")} read`;
  return h(
    "div",
    h("div", page.isSearching && "Searching: ", count, skips),
    isFiltered && h("small", searchedRange(page, query)),
  );
}

function pager(page, query) {
  const older = {
    label: "Older",
    cursor: cursorOf(page.ranges, "from_offset"),
    exists: page.ranges.some((range) => range.from_offset > range.start_offset),
  };
  const newer = {
    label: "Newer",
    cursor: cursorOf(page.ranges, "to_offset"),
    exists: page.ranges.some((range) => range.to_offset < range.end_offset),
  };
  const turn = ({ label, cursor, exists }, parameter, key) =>
    button(label, () => choose({ ...NO_PLACE, live: "", [parameter]: cursor }), {
      disabled: !exists || page.isSearching,
      "data-shortcut": key,
      "data-repeats": true,
    });
  const [previous, next] = query.order === "oldest" ? [older, newer] : [newer, older];
  return h("div.actions", turn(previous, "until", "["), turn(next, "from", "]"));
}

function toolbar(topic, query) {
  // A search covers the whole topic, not what is left of it after a jump or a record's link.
  const search = (name) => (text, isEntered) => {
    if (!isEntered && (text || !query[name])) return;
    choose({ ...NO_PLACE, ...(query.offset && { partition: "" }), [name]: text });
  };
  const menu = (label, name, choices, more = {}) => {
    const onchange = ({ target }) => choose({ ...NO_PLACE, ...more, [name]: target.value });
    return h("select", { "aria-label": label, onchange }, options(choices, query[name] ?? ""));
  };
  const box = (name, label, title, onEnter) => {
    const onsubmit = (event) => {
      event.preventDefault();
      onEnter(event.currentTarget.elements[0].value.trim());
    };
    const attributes = { "aria-label": label, placeholder: label, title, spellcheck: "false" };
    const field = h("input", { ...attributes, value: query[name] });
    return h("form.box", { class: `by-${name}`, "data-key": name, onsubmit }, field);
  };
  const indexes = (topic?.partitions ?? []).map(({ index }) => index);
  const partitions = indexes.map((index) => [`${index}`, `Partition ${index}`]);
  const orders = [
    ["", "Newest first"],
    ["oldest", "Oldest first"],
  ];
  const isolations = [
    ["", "All records"],
    ["1", "Committed only"],
  ];
  return h(
    "div.toolbar",
    searchBox(query.search, "Search keys, values and headers", search("search")),
    box("field", "JSON field=value", "Such as order.status=paid", (text) =>
      search("field")(text, true),
    ),
    box(
      "time",
      "Jump to time",
      "Such as 14:30, 2030-01-31 14:30, or 15m for that long ago",
      (time) => choose({ ...NO_PLACE, time, order: time && "oldest", live: "" }),
    ),
    menu("Partition", "partition", [["", "All partitions"], ...partitions]),
    (query.partition || indexes.length === 1) &&
      box("offset", "Jump to offset", null, (offset) =>
        choose({ ...NO_PLACE, partition: query.partition ?? "0", offset, live: "" }),
      ),
    menu("Order", "order", orders, { live: "" }),
    menu("Transactions", "committed", isolations),
    button(
      h("span.pulse", { class: !query.live && "off" }, "Live"),
      () => choose({ ...NO_PLACE, live: query.live ? "" : "1", order: "" }),
      { "aria-pressed": `${Boolean(query.live)}`, "data-shortcut": "l", "data-key": "live" },
    ),
  );
}

let view; // Outlives a pause, which changes the address.
let viewCount = 0;

function viewFor(topic, name, query) {
  const { live, tab, ...choices } = query;
  const address = JSON.stringify(Object.entries(choices).sort());
  if (view?.topic === topic && view.address === address && view.feed.query.live !== live) {
    view.feed.setLive(live);
    return view;
  }
  const opened = new Map();
  if (query.offset) opened.set(`${query.partition ?? 0}:${query.offset}`, { forms: {} });
  view = { topic, address, opened, feed: new Feed(name, query), key: viewCount++ };
  return view;
}

export function recordsTab(name, topic, query) {
  const own = viewFor(topic, name, query);
  const { feed, opened } = own;

  /** An open record stays after the live view has moved past it. */
  const withOpened = (records) => {
    const places = new Set(records.map(placeOf));
    const left = [...opened].filter(([place, { record }]) => record && !places.has(place));
    return feed.hasBeenLive ? [...records, ...left.map(([, { record }]) => record)] : records;
  };
  const showNews = () => {
    if (feed.hasBeenLive) choose({ live: "1" });
    else choose({ ...NO_PLACE, order: "" });
  };
  const list = (page) => {
    if (page.topic_id !== topic.value?.id) return h("div.loading");
    const records = withOpened(page.records);
    const key = `${own.key} ${page.topic_id} ${page.generation}`;
    return [
      h("div.notices", notices(page, topic.value, query)),
      records.length ? recordTable(key, records, opened) : nothing(page, query),
      h("footer", summary(page, query, feed.hasBeenLive), pager(page, query)),
    ];
  };
  const noteRecreation = () => {
    const id = topic.value?.id ?? own.topicId;
    if (own.topicId && id !== own.topicId) {
      opened.clear();
      toast(`${name} was deleted and created again`);
      queueMicrotask(() => choose({ ...NO_PLACE, partition: "" }, true));
    }
    own.topicId = id;
  };
  const draw = () => {
    noteRecreation();
    const isFollowing = feed.hasBeenLive && opened.size > 0;
    return [
      h("div.pinned", toolbar(topic.value, query), news(feed.value, query, showNews)),
      h("div", { class: isFollowing && "room-below" }, card(null, loaded(feed, list))),
    ];
  };
  return { sources: [feed], restart: () => feed.restart(), draw };
}
