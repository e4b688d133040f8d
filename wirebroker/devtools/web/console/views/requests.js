// What clients have asked of late, and what came of it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, duration, moment } from "../format.js";
import * as parts from "../parts.js";
import { redraw, Source } from "../sources.js";

const { badge, button, card, empty, filterBox, heading, loaded, table, toggle } = parts;

export const recentRequests = (query) => new Source(() => get("requests", query));

const errorBadges = ({ errors }) => errors.map((error) => badge(error, "bad"));
const faultBadge = ({ fault }) => fault !== null && badge(`fault ${fault}`, "warn");

export function failureList(requests) {
  const columns = [
    ["Time", (each) => clock(each.time_ms), "dim"],
    ["API", (each) => each.api],
    ["Error", errorBadges, "last"],
  ];
  return table(columns, requests, (each) => each.number);
}

const COLUMNS = [
  ["Time", (each) => moment(each.time_ms), "dim tight"],
  ["Client", (each) => h("span", { title: each.address }, each.client_id)],
  ["Broker", (each) => h("span.chip", each.broker)],
  ["API", (each) => [each.api, " ", h("span.dim", `v${each.version}`)], "tight"],
  ["About", (each) => [...each.groups, ...each.topics].join(", ")],
  ["Took", (each) => duration(each.duration_ms), "number"],
  [
    "Result",
    (each) => [faultBadge(each), errorBadges(each), !each.errors.length && badge("ok", "good")],
    "last",
  ],
];

export function requestsPage({ query }) {
  const recent = recentRequests({
    errors_only: Boolean(query.errors),
    text: query.filter,
    limit: 200,
  });
  let paused;
  const pause = () => {
    paused = paused ? undefined : { value: recent.value };
    redraw();
  };
  const list = (all) => {
    if (all.length) return table(COLUMNS, all, (each) => each.number);
    if (query.errors || query.filter)
      return empty("search", "No request matches", "The last 1,000 are kept.");
    return empty("requests", "No requests yet", "Point a Kafka client at this cluster.");
  };
  const draw = () => [
    heading(
      "Requests",
      "From Kafka clients, newest first.",
      filterBox(query, "Client, API, topic or error"),
      toggle("errors", "Errors only", Boolean(query.errors)),
      button("Pause", pause, { "aria-pressed": `${Boolean(paused)}` }),
    ),
    card(null, loaded(paused ?? recent, list)),
  ];
  return { sources: [recent], draw };
}
