// Continuous chaos: its switch, and what it has done.

import { actionButton } from "../actions.js";
import { post, remove } from "../api.js";
import { ask, field, longOf, longWhole, numberOf, whole } from "../dialogs.js";
import { h } from "../dom.js";
import { duration, moment } from "../format.js";
import { badge, button, card, empty, loaded } from "../parts.js";
import { href } from "../routes.js";
import { chaos } from "../sources.js";
import { table } from "../table.js";

function askToStart() {
  const intervals = { min: 50, max: 3_600_000, placeholder: "2000" };
  ask({
    title: "Start chaos",
    note:
      "About once in each interval, it causes a fault that a healthy cluster may cause, aimed at " +
      "what clients have just sent. It goes on until it is stopped.",
    verb: "Start",
    fields: [
      field("Seed", longWhole("seed", { placeholder: "0" })),
      field("Interval in ms", whole("interval_ms", intervals)),
    ],
    async submit({ seed, interval_ms: interval }) {
      await post("chaos", { seed: longOf(seed), interval_ms: numberOf(interval) });
      return "Started chaos";
    },
  });
}

async function stop() {
  await remove("chaos");
  await chaos.refresh(true);
  return "Stopped chaos";
}

export const chaosSwitch = () =>
  chaos.value?.is_on
    ? actionButton("Stop chaos", "chaos", stop, { class: "harmful" })
    : button("Start chaos", askToStart, { disabled: !chaos.value });

function requestsLink({ fault }) {
  const address = href("requests", undefined, { fault });
  return h("a", { href: address, title: "Show its requests" }, `fault ${fault}`);
}

const COLUMNS = [
  ["Time", (each) => moment(each.time_ms), "dim tight", (each) => each.index],
  ["Client", (each) => each.client_id],
  ["What happened", (each) => each.description, "prose"],
  ["Requests", requestsLink, "last tight", (each) => each.fault],
];

function timeline({ is_on: isOn, events }) {
  if (events.length) {
    const rows = events.map((each, index) => ({ ...each, index })).reverse();
    return table(COLUMNS, rows, (each) => each.index, { rowsAtOnce: 50 });
  }
  return isOn
    ? empty("faults", "Nothing yet", "It acts once a client produces, fetches records or commits.")
    : empty("faults", "Chaos is off", "Start it to see how clients cope with the usual failures.");
}

function state({ is_on: isOn, seed, interval_ms: interval }) {
  if (!isOn) return badge("off");
  const how = seed === null ? "A test's run" : `Seed ${seed}, about every ${duration(interval)}`;
  return [h("span.dim", how), badge("on", "warn")];
}

export const chaosCard = () =>
  card("Chaos", loaded(chaos, timeline), chaos.value && state(chaos.value));
