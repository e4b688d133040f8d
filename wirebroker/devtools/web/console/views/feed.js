// The records on show: one page of a search, or the moving end of a topic.

import { post, topicPath } from "../api.js";
import { Payload } from "../payload.js";
import { redraw, Source } from "../sources.js";

const PAGE_RECORDS = 50;
const TAIL_RECORDS = 200;
const TAIL_CHARACTERS = 20_000_000;

export const placeOf = (record) => `${record.partition}:${record.offset}`;

const placesOf = (...cursors) =>
  new Map(
    cursors
      .join()
      .split(",")
      .filter(Boolean)
      .map((each) => each.split(":")),
  );
const cursorOf = (places) => [...places].map((each) => each.join(":")).join();

function withPayloads(record) {
  return {
    ...record,
    size: (record.value?.base64 ?? record.value ?? "").length,
    key: new Payload(record.key),
    value: new Payload(record.value),
    headers: record.headers.map(([key, value]) => ({ key, value: new Payload(value) })),
  };
}

function startOf({ from, partition, offset, order, live }) {
  if (live) return undefined;
  if (from || !partition || !offset) return from;
  if (!/^\d+$/.test(offset)) throw new Error(`"${offset}" is no offset: that is a whole number.`);
  return `${partition}:${BigInt(offset) + (order === "oldest" ? 0n : 1n)}`;
}

export class Feed extends Source {
  #path;
  #query;
  #address = location.hash;
  #isDue = true;

  constructor(topic, query) {
    super(() => (query.live && this.value ? this.#follow(this.value) : this.#fill()));
    this.#path = `${topicPath(topic)}/search`;
    this.#query = query;
  }

  restart() {
    this.#isDue = true;
  }

  async #search(fields) {
    const { partition, search, order, live, committed } = this.#query;
    const page = await post(this.#path, {
      partition: partition ? Number(partition) : undefined,
      text: search,
      order: live ? "newest" : order,
      committed: Boolean(committed),
      ...fields,
    });
    return { ...page, records: page.records.map(withPayloads) };
  }

  /** The server searches a stretch at a time. A page that is settled is left alone. */
  async #fill() {
    const shown = this.value;
    const awaitsFirstRecords = shown?.scanned === 0;
    const hasOpen = !this.#query.search && shown?.records.some((each) => each.state === "open");
    if (!this.#isDue && !this.error && !awaitsFirstRecords && !hasOpen) return shown;
    this.#isDue = false;
    let page = await this.#search({ start: startOf(this.#query), limit: PAGE_RECORDS });
    const isShort = () => page.next && !page.is_full && !this.#query.live;
    while (isShort() && location.hash === this.#address) {
      this.value = { ...page, isSearching: true };
      redraw();
      const limit = PAGE_RECORDS - page.records.length;
      const more = await this.#search({ start: page.next, limit });
      const records = [...page.records, ...more.records];
      page = { ...more, records, scanned: page.scanned + more.scanned };
    }
    return page;
  }

  /** Records of open transactions are read again, until their outcome is known. */
  async #follow(shown) {
    const stops = placesOf(shown.ends);
    for (const { state, partition, offset } of shown.records) {
      if (state === "open" && offset < BigInt(stops.get(`${partition}`))) {
        stops.set(`${partition}`, offset);
      }
    }
    const page = await this.#search({ stop: cursorOf(stops), limit: TAIL_RECORDS });
    const before = placesOf(shown.ends);
    const hasShrunk = ([partition, end]) => BigInt(end) < BigInt(before.get(partition) ?? 0);
    // The topic was recreated, so the offsets on show now stand for other records.
    if ([...placesOf(page.ends)].some(hasShrunk)) return this.#search({ limit: PAGE_RECORDS });
    const read = new Map(page.records.map((record) => [placeOf(record), record]));
    const older = shown.records.map((record) => read.get(placeOf(record)) ?? record);
    const known = new Set(older.map(placeOf));
    const arrived = page.records.filter((record) => !known.has(placeOf(record)));
    let size = 0;
    const records = [...arrived.map((record) => ({ ...record, isNew: true })), ...older]
      .filter((record, at) => !at || (size += record.size) < TAIL_CHARACTERS)
      .slice(0, TAIL_RECORDS);
    const hasSkipped = shown.hasSkipped || (page.next !== null && arrived.length === read.size);
    const ends = cursorOf(placesOf(shown.ends, page.ends)); // Those without a leader keep theirs.
    return { ...page, records, ends, hasSkipped };
  }
}
