// What the console knows. Each source loads by itself, so that a slow one holds up no other.

import { get, Refusal, topicPath } from "./api.js";

const LONGEST_REST_MS = 10_000;
const ANSWER_TIMEOUT_MS = 3000;
const NO_BROKER = new Refusal("BROKER_NOT_AVAILABLE", "No broker is up, so this is unknown.");

export const redraw = () => dispatchEvent(new Event("redraw"));

export class Source {
  #value;
  #error;
  #load;
  #loading; // The AbortController of the load under way.
  #restsUntil = 0;

  /** `load` is given a signal, which aborts when its result is no longer wanted. */
  constructor(load) {
    this.#load = load;
  }

  get value() {
    return this.#value;
  }

  set value(value) {
    this.#value = value;
  }

  get error() {
    return this.#error;
  }

  /** What is costly for the broker is asked less often, unless the user is waiting for it. */
  refresh(isUrgent) {
    if (!isUrgent && (this.#loading || performance.now() < this.#restsUntil)) return;
    this.stop(); // Its answer may be from before what the user has just done.
    const controller = new AbortController();
    this.#loading = controller;
    return this.#run(controller.signal);
  }

  stop() {
    this.#loading?.abort();
    this.#loading = undefined;
  }

  async #run(signal) {
    const began = performance.now();
    let value, error;
    try {
      value = await this.#load(signal);
    } catch (thrown) {
      error = thrown;
    }
    if (signal.aborted) return;
    const ended = performance.now();
    // With no answer at all, the page stays and says that it is out of date.
    if (error?.code !== "UNREACHABLE") this.#value = value;
    this.#error = error;
    this.#restsUntil = error ? 0 : ended + Math.min(3 * (ended - began), LONGEST_REST_MS);
    this.#loading = undefined;
    redraw();
  }
}

/** What only a broker can tell. It is unknown while none is up. */
export class BrokerSource extends Source {
  get value() {
    return hasNoBroker() ? undefined : super.value;
  }

  set value(value) {
    super.value = value;
  }

  get error() {
    return hasNoBroker() ? NO_BROKER : super.error;
  }

  refresh(isUrgent) {
    if (!hasNoBroker()) return super.refresh(isUrgent);
    this.stop();
    this.value = undefined;
  }
}

let watched = new Set();

/** The sources of the page on show. Others stop, since a browser has few connections. */
export function watch(sources) {
  for (const source of watched) if (!sources.includes(source)) source.stop();
  watched = new Set(sources);
  refresh(true);
}

export function refresh(isUrgent) {
  if (document.hidden) return;
  // An urgent load would put off the timeout that tells of a frozen process.
  for (const source of watched) source.refresh(isUrgent && source !== cluster);
}

/** After a change. It resolves once the brokers and faults on show are the new ones. */
export async function reload() {
  await Promise.all([cluster.refresh(true), faults.refresh(true)]);
  refresh(true);
}

/** How many partitions of a coordinators' topic cannot answer, of how many. */
async function coordinators(topic, signal) {
  try {
    const { partitions } = await get(topicPath(topic), {}, signal);
    const offline = partitions.filter((each) => each.end_offset === null).length;
    return { topic, offline, count: partitions.length };
  } catch (error) {
    if (error.code === "UNKNOWN_TOPIC_OR_PARTITION") return { topic, offline: 0, count: 0 };
    throw error;
  }
}

/** A broker lists only what it coordinates, so some of a list may be missing. */
async function coordinated(path, topic, signal) {
  const before = await coordinators(topic, signal);
  const items = await get(path, {}, signal);
  return { items, coordinators: before.offline ? before : await coordinators(topic, signal) };
}

export const HISTORY_MS = 300_000;
export const lagHistory = [];
let lastSeen = [];

/** A group that drops out of the list while a coordinator is offline stays, as unknown. */
async function loadGroups(signal) {
  const listed = await coordinated("groups/progress", "__consumer_offsets", signal);
  const ids = new Set(listed.items.map(({ id }) => id));
  const unknown = (listed.coordinators.offline ? lastSeen : [])
    .filter(({ id }) => !ids.has(id))
    .map(({ id, kind }) => ({ id, kind, state: "Unknown", members: [], offsets: [], lag: null }));
  lastSeen = [...listed.items, ...unknown].sort((a, b) => (a.id < b.id ? -1 : 1));
  const time = Date.now();
  const isWhole = (group) => group.offsets.every((each) => each.lag !== null);
  lagHistory.push({ time, lags: new Map(lastSeen.filter(isWhole).map((g) => [g.id, g.lag])) });
  while (lagHistory[0].time < time - HISTORY_MS) lagHistory.shift();
  return { ...listed, items: lastSeen };
}

export const polled = (path, query) => (signal) => get(path, query, signal);

/** With the schema registry off, it gives null and asks nothing about schemas. */
export const fromRegistry = (load) => async (signal) => {
  const described = cluster.value ?? (await get("cluster", {}, signal));
  return described.schema_registry_url ? load(signal) : null;
};

/** History or findings. With those off, it gives null and does not ask again. */
export function diagnostics(path, query) {
  let isOff = false;
  return new Source(async (signal) => {
    try {
      return isOff ? null : await get(path, query, signal);
    } catch (error) {
      if (error.code !== "INVALID_REQUEST") throw error;
      isOff = true;
      return null;
    }
  });
}

/** For what takes the process no work, so that silence means that it is frozen. */
const prompt = (path) => (signal) =>
  get(path, {}, AbortSignal.any([signal, AbortSignal.timeout(ANSWER_TIMEOUT_MS)]));

export const cluster = new Source(prompt("cluster"));
export const topics = new BrokerSource(polled("topics"));
export const groups = new BrokerSource(loadGroups);
export const transactions = new BrokerSource((signal) =>
  coordinated("transactions", "__transaction_state", signal),
);
export const faults = new Source(prompt("faults"));
export const chaos = new Source(polled("chaos"));
export const traffic = new Source(polled("traffic"));

export const isLost = () => cluster.error?.code === "UNREACHABLE";
export const hasNoBroker = () =>
  cluster.value?.brokers.every((broker) => broker.state !== "running") ?? false;
