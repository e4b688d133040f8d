// What the console knows. Each source loads by itself, so that a slow one holds up no other.

import { get } from "./api.js";

export const redraw = () => dispatchEvent(new Event("redraw"));
export const reload = () => dispatchEvent(new Event("reload"));

export class Source {
  value;
  error;
  #load;
  #isLoading = false;

  constructor(load) {
    this.#load = load;
  }

  async refresh() {
    if (this.#isLoading) return;
    this.#isLoading = true;
    try {
      this.value = await this.#load();
      this.error = undefined;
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
