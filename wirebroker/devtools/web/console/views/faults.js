// Making requests fail on purpose.

import { actionButton } from "../actions.js";
import { get, post, remove } from "../api.js";
import { ask, field, input, numberOf, select, showField, suggestions, whole } from "../dialogs.js";
import { h } from "../dom.js";
import { duration, exact } from "../format.js";
import { icon } from "../icons.js";
import { badge, card, empty, heading, loaded } from "../parts.js";
import { href } from "../routes.js";
import { cluster, faults } from "../sources.js";
import { table } from "../table.js";

const AIMS = ["topic", "partition", "group", "client_id", "broker", "method", "path"];
const NUMBERS = ["delay_ms", "times", "partition", "broker", "status"];
const REGISTRY_API = "SchemaRegistry";
const EVERY_API = "Every Kafka API";
const METHODS = [["", "Any"], ["GET"], ["POST"], ["PUT"], ["DELETE"]];
const DROPS = [
  ["", "Nothing"],
  ["request", "The request"],
  ["response", "The response"],
];

export const isArmed = (fault) => fault.hits !== fault.times;

function askForFault({ apis, errors }) {
  const any = { placeholder: "Any" };
  const brokers = (cluster.value?.brokers ?? []).map(({ id }) => [id]);
  const api = select("api", [["*", EVERY_API], ...apis.map((name) => [name])], "Produce");
  const error = input("error", { list: "error-names", placeholder: "None; type to search" });
  const status = whole("status", { min: 400, max: 599, placeholder: "None; such as 503" });
  const client = input("client_id");
  const ofKafka = [
    field("Error", error),
    field("Topic", input("topic", any), "third"),
    field("Partition", whole("partition", any), "third"),
    field("Broker", select("broker", [["", "Any"], ...brokers]), "third"),
    field("Group", input("group", any)),
  ];
  const ofRegistry = [
    field("HTTP status", status),
    field("Method", select("method", METHODS), "narrow"),
    field("Path", input("path", { placeholder: "Any; such as /schemas/ids/*" }), "wide"),
  ];
  api.onchange = () => {
    const isRegistry = api.value === REGISTRY_API;
    for (const each of ofKafka) showField(each, !isRegistry);
    for (const each of ofRegistry) showField(each, isRegistry);
    client.placeholder = isRegistry ? "Any; its whole User-Agent" : "Any";
  };
  api.onchange();
  ask({
    title: "New fault",
    note: "Give it an error, a delay or a drop. With a dropped response, the request still applies.",
    verb: "Add",
    fields: [
      field("API", api),
      ofKafka[0],
      ofRegistry[0],
      suggestions("error-names", errors),
      field("Delay in ms", whole("delay_ms", { placeholder: "0" }), "third"),
      field("Drop", select("drop", DROPS), "third"),
      field("Times", whole("times", { min: 1, placeholder: "Until removed" }), "third"),
      h("h3.full", "Only for"),
      ofKafka.slice(1),
      ofRegistry.slice(1),
      field("Client id", client),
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

const effect = ({ error, status, delay_ms: delay, drop }) => [
  delay > 0 && badge(`delay ${duration(delay)}`, "warn"),
  error && badge(error, "bad"),
  status && badge(`HTTP ${status}`, "bad"),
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
  const draw = () => [
    heading(
      "Faults",
      "They affect clients, never this console.",
      removal("Remove all", "faults", "Removed all faults", { disabled: !faults.value?.length }),
      newFault(),
    ),
    card(null, loaded(faults, list)),
  ];
  return { sources: [], draw };
}
