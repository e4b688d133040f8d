// The form for a new fault.

import { post } from "../api.js";
import * as dialogs from "../dialogs.js";
import { h } from "../dom.js";
import { cluster } from "../sources.js";

const { ask, checkbox, field, input, longOf, longWhole, select, showField, suggestions, whole } =
  dialogs;
const NUMBERS = [
  "delay_ms",
  "times",
  "partition",
  "broker",
  "status",
  "max_bytes",
  "after",
  "rate",
];
const REGISTRY_API = "SchemaRegistry";
export const EVERY_API = "Every Kafka API";
const METHODS = [["", "Any"], ["GET"], ["POST"], ["PUT"], ["DELETE"]];
const DROPS = [
  ["", "Nothing"],
  ["request", "The request"],
  ["response", "The response"],
];

export const ACTIONS = {
  "move-leader": "Move the leader",
  "move-coordinator": "Move the coordinator",
  "rolling-restart": "Rolling restart",
  rebalance: "Rebalance",
  "evict-member": "Evict a member",
};

function valueOf(name, text) {
  if (name === "applied") return true;
  if (name === "seed") return longOf(text);
  return NUMBERS.includes(name) ? Number(text) : text;
}

export function askForFault({ apis, errors }) {
  const any = { placeholder: "Any" };
  const brokers = (cluster.value?.brokers ?? []).map(({ id }) => [id]);
  const api = select("api", [["*", EVERY_API], ...apis.map((name) => [name])], "Produce");
  const error = input("error", { list: "error-names", placeholder: "None; type to search" });
  const status = whole("status", { min: 400, max: 599, placeholder: "None; such as 503" });
  const client = input("client_id");
  const action = field(
    "Action",
    select("action", [["", "None"], ...Object.entries(ACTIONS)]),
    "third",
  );
  const maxBytes = field(
    "Max bytes",
    whole("max_bytes", { min: 1, placeholder: "No limit" }),
    "third",
  );
  const rate = input("rate", { type: "number", min: 0, max: 1, step: "any", placeholder: "1" });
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
    for (const each of [action, ...ofKafka]) showField(each, !isRegistry);
    for (const each of ofRegistry) showField(each, isRegistry);
    showField(maxBytes, api.value === "Fetch");
    client.placeholder = isRegistry ? "Any; its whole User-Agent" : "Any";
  };
  api.onchange();
  ask({
    title: "New fault",
    note: "Give it an error, a delay, a drop or an action. With a dropped response, the request still applies.",
    verb: "Add",
    fields: [
      field("API", api),
      ofKafka[0],
      ofRegistry[0],
      suggestions("error-names", errors),
      field("Delay in ms", whole("delay_ms", { placeholder: "0" }), "third"),
      field("Drop", select("drop", DROPS), "third"),
      action,
      maxBytes,
      checkbox("applied", "Apply the request first"),
      h("h3.full", "When"),
      field("After", whole("after", { placeholder: "0 requests" }), "narrow"),
      field("Times", whole("times", { min: 1, placeholder: "No limit" }), "narrow"),
      field("Rate, 0 to 1", rate, "narrow"),
      field("Seed of the rate", longWhole("seed", { placeholder: "0" }), "narrow"),
      h("h3.full", "Only for"),
      ofKafka.slice(1),
      ofRegistry.slice(1),
      field("Client id", client),
    ],
    async submit(typed) {
      const fields = Object.entries(typed)
        .filter(([, text]) => text !== "")
        .map(([name, text]) => [name, valueOf(name, text)]);
      const { id, warnings } = await post("faults", Object.fromEntries(fields));
      return [`Added fault ${id}.`, ...warnings].join(" ");
    },
  });
}
