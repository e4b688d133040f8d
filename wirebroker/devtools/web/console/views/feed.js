// The records on show: one page of a search, or the moving end of a topic.
//
// A page covers one range of offsets in each partition, with nothing missing in between. So the
// page before it ends where its ranges begin, and the page after it begins where they end.

import { post, topicPath } from "../api.js";
import { payloadOf, withDecodedAsText } from "../decoded.js";
import { sum, ungrouped, withZone } from "../format.js";
import { Payload } from "../payload.js";
import { BrokerSource, redraw } from "../sources.js";

const PAGE_RECORDS = 50;
const TAIL_RECORDS = 200;
const TAIL_CHARACTERS = 20_000_000;
const MOST_RECORDS = 1000;
const LAST_OFFSET = 2n ** 63n - 2n;

export const placeOf = (record) => `${record.partition}:${record.offset}`;
export const cursorOf = (ranges, edge) => ranges.map((r) => `${r.partition}:${r[edge]}`).join();

function withPayloads({ decoded, decoded_key: decodedKey, ...record }) {
  return {
    ...record,
    size: (record.value?.base64 ?? record.value ?? "").length + (decoded?.value.length ?? 0),
    key: payloadOf(record.key, decodedKey),
    value: payloadOf(record.value, decoded),
    headers: record.headers.map(([key, value]) => ({ key, value: new Payload(value) })),
  };
}

/** From "status=paid", or from `"status": "paid",` as the JSON view shows it. */
function conditionOf(typed) {
  const match = typed.match(/^\s*("[^"]*")\s*[:=]\s*(.*?),?\s*$/) ?? typed.match(/^(.+?)=+(.*)$/);
  const [, path, value] = match ?? typed.match(/^(.+?):(.*)$/) ?? [];
  if (!path || /[!<>]$/.test(path)) {
    throw new Error(`"${typed}" is not of the form field=value, such as order.status=paid.`);
  }
  return [path, value.trim().replace(/^'(.*)'$/, (_, text) => JSON.stringify(text))];
}

// Where another condition begins, outside any quotes.
const NEXT_CONDITION =
  /(?:\s+and\s+|\s*[,&]+\s+|\s+)(?=(?:[\w$.[\]*-]+\s*=|"[^"]*"\s*:))(?=(?:[^"]*"[^"]*")*[^"]*$)/i;

const fieldsOf = (typed) =>
  typed ? Object.fromEntries(typed.split(NEXT_CONDITION).map(conditionOf)) : undefined;

export function offsetOf({ offset }) {
  const digits = ungrouped(offset);
  if (!/^\d+$/.test(digits)) throw new Error(`"${offset}" is no offset: that is a whole number.`);
  return BigInt(digits);
}

/** Where a page begins, and the order in which it is read from there. */
function startOf(query) {
  const order = query.order === "oldest" ? "oldest" : "newest";
  if (query.live) return { order: "newest" };
  if (query.from) return { order, start: query.from };
  if (query.until) return { order: order === "oldest" ? "newest" : "oldest", start: query.until };
  if (query.time) return { order: "oldest", start_time: withZone(query.time) };
  if (!query.offset) return { order };
  const offset = offsetOf(query) < LAST_OFFSET ? offsetOf(query) : LAST_OFFSET;
  return { order, start: `${query.partition ?? 0}:${offset + (order === "oldest" ? 0n : 1n)}` };
}

/** Two adjoining sets of ranges as one. What the partitions hold is taken from `latest`. */
function joined(earlier, latest) {
  const ranges = new Map(earlier.map((range) => [range.partition, range]));
  for (const range of latest) {
    const old = ranges.get(range.partition) ?? range;
    ranges.set(range.partition, {
      ...range,
      from_offset: old.from_offset < range.from_offset ? old.from_offset : range.from_offset,
      to_offset: old.to_offset > range.to_offset ? old.to_offset : range.to_offset,
    });
  }
  return [...ranges.values()].sort((a, b) => a.partition - b.partition);
}

const byPartition = (ranges) => new Map(ranges.map((range) => [range.partition, range]));

/** The topic is another one of the same name, or a log was cut: its offsets mean other records. */
function isReplaced(shown, latest) {
  const before = byPartition(shown.ranges);
  const hasShrunk = (range) => range.end_offset < before.get(range.partition)?.end_offset;
  return latest.topic_id !== shown.topic_id || latest.ranges.some(hasShrunk);
}

export class Feed extends BrokerSource {
  #path;
  #page; // Unlike `value`, it outlives an outage.
  #isDue = true;
  #isResuming = false;
  #generation = 0; // It changes when an offset may have come to mean another record.

  constructor(topic, query) {
    super(async (signal) => {
      const page = await (this.#isDue ? this.#fill(signal) : this.#update(signal));
      signal.throwIfAborted();
      this.#isDue = false;
      return (this.#page = page);
    });
    this.#path = `${topicPath(topic)}/search`;
    this.query = query;
    this.hasBeenLive = Boolean(query.live);
  }

  restart() {
    this.stop(); // A load that began earlier would count as the new one.
    this.#isDue = true;
  }

  /** Pausing and resuming keep the rows. */
  setLive(live) {
    this.#isResuming = Boolean(live && this.hasBeenLive);
    this.hasBeenLive = true;
    this.query = { ...this.query, live };
  }

  /** The server searches a stretch at a time. `onProgress` hears of each but the last. */
  async #search(fields, signal, onProgress) {
    const { partition, search, field, committed } = this.query;
    const filters = {
      partition: partition ? Number(partition) : undefined,
      text: search?.trim() || search,
      fields: fieldsOf(field),
      committed: Boolean(committed),
    };
    const read = async (more) => {
      const asked = { ...filters, ...fields, ...more };
      const page = await post(this.#path, asked, signal, withDecodedAsText);
      return { ...page, records: page.records.map(withPayloads) };
    };
    let page = await read();
    while (page.next && !page.is_full) {
      onProgress?.(page);
      const limit = fields.limit - page.records.length;
      const more = await read({ start: page.next, start_time: undefined, limit });
      page = {
        ...more,
        records: [...page.records, ...more.records],
        scanned: page.scanned + more.scanned,
        ranges: joined(page.ranges, more.ranges),
        topic_id: page.topic_id,
        unavailable: [...new Set([...page.unavailable, ...more.unavailable])],
      };
    }
    return page;
  }

  async #fill(signal) {
    this.#isDue = true;
    const start = startOf(this.query);
    const isReversed = start.order !== (this.query.order === "oldest" ? "oldest" : "newest");
    const inOrder = (page) => ({
      ...page,
      records: isReversed && !this.query.live ? page.records.toReversed() : page.records,
      checked: page.ranges,
      generation: this.#generation,
    });
    const page = await this.#search({ ...start, limit: PAGE_RECORDS }, signal, (partial) => {
      this.value = { ...inOrder(partial), isSearching: true };
      redraw();
    });
    return inOrder(page);
  }

  /** Looks past what it has seen. Only a live view, or an empty one, takes in what is there. */
  async #update(signal) {
    const shown = this.#page;
    const { live } = this.query;
    const stop = live ? cursorOf(shown.ranges, "to_offset") : cursorOf(shown.checked, "end_offset");
    let latest;
    try {
      latest = await this.#search({ stop, limit: live ? TAIL_RECORDS : 1 }, signal);
    } catch (error) {
      if (error.code !== "UNKNOWN_TOPIC_OR_PARTITION") throw error;
    }
    const isBack = (index) => !latest.unavailable.includes(index);
    const isEmpty = shown.ranges.every((range) => range.start_offset === range.end_offset);
    if (!latest || isReplaced(shown, latest)) {
      this.#generation++;
      return this.#fill(signal);
    }
    if (!live && !this.hasBeenLive) {
      if (shown.unavailable.some(isBack) || (isEmpty && latest.scanned)) return this.#fill(signal);
    }
    const page = live ? this.#advanced(shown, latest) : this.#held(shown, latest);
    return { ...page, records: await this.#withOutcomes(page.records, signal) };
  }

  #held(shown, latest) {
    const now = byPartition(latest.ranges);
    const isKept = (record) => !(record.offset < now.get(record.partition)?.start_offset);
    const withEnds = (range) => {
      const { start_offset, end_offset } = now.get(range.partition) ?? range;
      return { ...range, start_offset, end_offset };
    };
    return {
      ...shown,
      records: this.hasBeenLive ? shown.records : shown.records.filter(isKept),
      ranges: shown.ranges.map(withEnds),
      checked: joined(shown.checked, latest.ranges),
      hasNews: shown.hasNews || latest.records.length > 0,
      catchUp: undefined,
    };
  }

  #advanced(shown, latest) {
    const arrived = latest.records.map((record) => ({ ...record, isNew: true }));
    const before = byPartition(shown.ranges);
    const gapIn = (range) =>
      BigInt(range.from_offset) -
      BigInt(before.get(range.partition)?.to_offset ?? range.start_offset);
    const skipped = latest.next ? sum(latest.ranges, gapIn) : 0n;
    const now = byPartition(latest.ranges);
    const isKept = (record) => !(record.offset < now.get(record.partition)?.start_offset);
    // After a gap the earlier rows go, or they would seem to follow on. Older leads to them.
    const closed = (range) => ({ ...range, from_offset: range.to_offset });
    const offline = shown.ranges.filter((range) => !now.has(range.partition)).map(closed);
    const ranges = byPartition(joined(skipped ? offline : shown.ranges, latest.ranges));
    const all = [...arrived, ...(skipped ? [] : shown.records.filter(isKept))];
    let size = 0;
    const records = all.filter((record, at) => {
      if (!at || ((size += record.size) < TAIL_CHARACTERS && at < TAIL_RECORDS)) return true;
      const range = ranges.get(record.partition);
      if (record.offset >= range.from_offset) {
        ranges.set(record.partition, { ...range, from_offset: BigInt(record.offset) + 1n });
      }
      return false;
    });
    const catchUp = this.#isResuming ? { arrived: arrived.length, skipped } : shown.catchUp;
    const tooFast = (shown.tooFast ?? 0n) + (this.#isResuming ? 0n : skipped);
    this.#isResuming = false;
    const covered = [...ranges.values()];
    const page = { ...latest, records, ranges: covered, checked: covered, catchUp, tooFast };
    return { ...page, generation: shown.generation };
  }

  /** Records of open transactions are read again, until their outcome is known. */
  async #withOutcomes(records, signal) {
    const open = records.filter((record) => record.state === "open");
    if (!open.length) return records;
    const ranges = [...Map.groupBy(open, (record) => record.partition)].map(([partition, own]) => {
      const offsets = own.map((record) => BigInt(record.offset)).sort((a, b) => Number(a - b));
      return { partition, first: offsets[0], stop: offsets.at(-1) + 1n };
    });
    const [start, stop] = [cursorOf(ranges, "first"), cursorOf(ranges, "stop")];
    const again = await this.#search({ order: "oldest", start, stop, limit: MOST_RECORDS }, signal);
    const states = new Map(again.records.map((record) => [placeOf(record), record.state]));
    return records.map((each) => ({ ...each, state: states.get(placeOf(each)) ?? each.state }));
  }
}
