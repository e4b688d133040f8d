// Making requests fail on purpose.

import { actionButton } from "../actions.js";
import { get, remove } from "../api.js";
import { h } from "../dom.js";
import { counted, duration, exact } from "../format.js";
import { icon } from "../icons.js";
import { badge, card, empty, heading, loaded } from "../parts.js";
import { href } from "../routes.js";
import { chaos, faults } from "../sources.js";
import { table } from "../table.js";
import { chaosCard, chaosSwitch } from "./chaos.js";
import { ACTIONS, askForFault, EVERY_API } from "./fault_form.js";

const AIMS = ["topic", "partition", "group", "client_id", "broker", "method", "path"];

export const isArmed = (fault) => fault.hits !== fault.times;

const newFault = () =>
  actionButton(
    [icon("plus"), "New fault"],
    "new fault",
    () => get("fault-choices").then(askForFault),
    {
      class: "primary",
      "data-shortcut": "n",
    },
  );

function removal(label, path, done, more) {
  const work = async () => {
    await remove(path);
    return done;
  };
  return actionButton(label, path, work, more);
}

const effect = ({ error, status, delay_ms: delay, drop, action, max_bytes: most, applied }) => [
  applied && badge("applied first"),
  action && badge(ACTIONS[action].toLowerCase(), "warn"),
  most && badge(`at most ${counted(most, "byte")}`, "warn"),
  delay > 0 && badge(`delay ${duration(delay)}`, "warn"),
  error && badge(error, "bad"),
  status && badge(`HTTP ${status}`, "bad"),
  drop && badge(`drop the ${drop}`, "bad"),
];

function aim(fault) {
  const named = AIMS.filter((name) => fault[name] !== null);
  const line = (name, value) => h("div", h("span.dim", name), ` ${value}`);
  return [
    !named.length && h("span.absent", "any request"),
    named.map((name) => line(name.replace("_", " "), fault[name])),
    fault.after > 0 && line("after", counted(fault.after, "request")),
    fault.rate < 1 && line("rate", `${fault.rate}, seed ${fault.seed}`),
    fault.warnings.map((text) => h("div.warning", icon("alert"), text)),
  ];
}

function hitsLink({ id, hits, times }) {
  const text = exact(hits) + (times === null ? "" : ` of ${exact(times)}`);
  const address = href("requests", undefined, { fault: id });
  return hits ? h("a", { href: address, title: "Show these requests" }, text) : text;
}

const COLUMNS = [
  ["Id", (f) => [h("span", f.id), f.is_chaos && badge("chaos", "warn")], "dim tight", (f) => f.id],
  ["API", (fault) => (fault.api === "*" ? EVERY_API : fault.api), "name"],
  ["Effect", effect],
  ["For", aim],
  ["Hits", hitsLink, "number", (fault) => fault.hits],
  ["State", (fault) => (isArmed(fault) ? badge("armed", "accent") : badge("spent")), "last"],
  ["", ({ id }) => removal("Remove", `faults/${id}`, `Removed fault ${id}`), "last"],
];

export function faultsPage() {
  const list = (all) =>
    all.length
      ? table(COLUMNS, all, (fault) => fault.id)
      : empty("faults", "No faults", "Add one to make requests fail, wait or be dropped.");
  const hasOwn = () => faults.value?.some((fault) => !fault.is_chaos);
  const draw = () => [
    heading(
      "Faults",
      "They affect clients, never this console.",
      removal("Remove all", "faults", "Removed all your faults", { disabled: !hasOwn() }),
      chaosSwitch(),
      newFault(),
    ),
    card(null, loaded(faults, list)),
    chaosCard(),
  ];
  return { sources: [chaos], draw };
}
