// Making requests fail on purpose.

import { actionButton } from "../actions.js";
import { get, post, remove } from "../api.js";
import { ask, field, input, numberOf, select, whole } from "../dialogs.js";
import { h } from "../dom.js";
import { duration, exact } from "../format.js";
import { icon } from "../icons.js";
import { badge, card, empty, heading, loaded } from "../parts.js";
import { href } from "../routes.js";
import { cluster, faults } from "../sources.js";
import { table } from "../table.js";

const AIMS = ["topic", "partition", "group", "client_id", "broker"];
const NUMBERS = ["delay_ms", "times", "partition", "broker"];
const DROPS = [
  ["", "Nothing"],
  ["request", "The request"],
  ["response", "The response"],
];

export const isArmed = (fault) => fault.hits !== fault.times;

function askForFault({ apis, errors }) {
  const any = { placeholder: "Any" };
  const brokers = (cluster.value?.brokers ?? []).map(({ id }) => [id]);
  const error = input("error", { list: "error-names", placeholder: "None; type to search" });
  ask({
    title: "New fault",
    note: "Give it an error, a delay or a drop. With a dropped response, the request still applies.",
    verb: "Add",
    fields: [
      field("API", select("api", [["*", "Every API"], ...apis.map((api) => [api])], "Produce")),
      field("Error", error),
      h(
        "datalist",
        { id: "error-names" },
        errors.map((value) => h("option", { value })),
      ),
      field("Delay in ms", whole("delay_ms", { placeholder: "0" }), "third"),
      field("Drop", select("drop", DROPS), "third"),
      field("Times", whole("times", { min: 1, placeholder: "Until removed" }), "third"),
      h("h3.full", "Only for"),
      field("Topic", input("topic", any), "third"),
      field("Partition", whole("partition", any), "third"),
      field("Broker", select("broker", [["", "Any"], ...brokers]), "third"),
      field("Group", input("group", any)),
      field("Client id", input("client_id", any)),
    ],
    async submit(typed) {
      const fields = Object.entries(typed)
        .filter(([, text]) => text !== "")
        .map(([name, text]) => [name, NUMBERS.includes(name) ? numberOf(text) : text]);
      const { id, warnings } = await post("faults", Object.fromEntries(fields));
      return [`Added fault ${id}.`, ...warnings].join(" ");
    },
  });
}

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

const effect = ({ error, delay_ms: delay, drop }) => [
  delay > 0 && badge(`delay ${duration(delay)}`, "warn"),
  error && badge(error, "bad"),
  drop && badge(`drop the ${drop}`, "bad"),
];

function aim(fault) {
  const named = AIMS.filter((name) => fault[name] !== null);
  if (!named.length) return h("span.absent", "any request");
  return [
    named.map((name) => h("div", h("span.dim", name.replace("_", " ")), ` ${fault[name]}`)),
    fault.warnings.map((text) => h("div.warning", icon("alert"), text)),
  ];
}

function hitsLink({ id, hits, times }) {
  const text = exact(hits) + (times === null ? "" : ` of ${exact(times)}`);
  const address = href("requests", undefined, { fault: id });
  return hits ? h("a", { href: address, title: "Show these requests" }, text) : text;
}

const COLUMNS = [
  ["Id", (fault) => fault.id, "dim"],
  ["API", (fault) => (fault.api === "*" ? "Every API" : fault.api), "name"],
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
  const draw = () => [
    heading(
      "Faults",
      "They affect Kafka clients, never this console.",
      removal("Remove all", "faults", "Removed all faults", { disabled: !faults.value?.length }),
      newFault(),
    ),
    card(null, loaded(faults, list)),
  ];
  return { sources: [], draw };
}
