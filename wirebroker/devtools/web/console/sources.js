// What the console knows. Each source loads by itself, so that a slow one holds up no other.

import { get } from "./api.js";

const LONGEST_REST_MS = 10_000;

export const redraw = () => dispatchEvent(new Event("redraw"));
export const reload = () => dispatchEvent(new Event("reload"));

export class Source {
  value;
  error;
  #load;
  #isLoading = false;
  #restsUntil = 0;

  constructor(load) {
    this.#load = load;
  }

  /** What is costly for the broker is asked less often, unless the user is waiting for it. */
  async refresh(isUrgent) {
    const began = performance.now();
    if (this.#isLoading || (began < this.#restsUntil && !isUrgent)) return;
    this.#isLoading = true;
    try {
      this.value = await this.#load();
      this.error = undefined;
      const ended = performance.now();
      this.#restsUntil = ended + Math.min(3 * (ended - began), LONGEST_REST_MS);
    } catch (error) {
      this.error = error;
    }
    this.#isLoading = false;
    redraw();
  }
}

export const HISTORY_MS = 300_000;
export const lagHistory = [];

async function loadGroups() {
  const loaded = await get("groups");
  const time = Date.now();
  lagHistory.push({ time, lags: new Map(loaded.map((group) => [group.id, group.lag])) });
  while (lagHistory[0].time < time - HISTORY_MS) lagHistory.shift();
  return loaded;
}

export const cluster = new Source(() => get("cluster"));
export const topics = new Source(() => get("topics"));
export const groups = new Source(loadGroups);
export const transactions = new Source(() => get("transactions"));
export const faults = new Source(() => get("faults"));
export const traffic = new Source(() => get("traffic"));
