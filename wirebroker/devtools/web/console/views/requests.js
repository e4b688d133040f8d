// What clients have asked of late, and what came of it.

import { h } from "../dom.js";
import { clock, counted, duration, exact, moment } from "../format.js";
import * as parts from "../parts.js";
import { choose, href } from "../routes.js";
import { polled, redraw, Source } from "../sources.js";
import { table } from "../table.js";

const { badge, button, card, empty, filterBox, heading, holds, loaded, toggle } = parts;
const KEPT_REQUESTS = 1000;

export const recentRequests = (query) => new Source(polled("requests", query));

// Numbers start again with the process.
const keyOf = (each) => `${each.number} ${each.time_ms}`;
const versionOf = (each) => (each.http_request ? "" : `v${each.version}`);
const errorBadges = ({ errors }) => errors.map((error) => badge(error, "bad"));
const faultBadge = ({ fault }) =>
  fault !== null && h("a.badge.warn", { href: href("faults") }, `fault ${fault}`);
const timeColumn = (format) => ["Time", (r) => format(r.time_ms), "dim tight", (r) => r.number];

export function failureList(requests) {
  const columns = [timeColumn(clock), ["API", (each) => each.api], ["Error", errorBadges, "last"]];
  return table(columns, requests, keyOf);
}

const COLUMNS = [
  timeColumn(moment),
  ["Client", (each) => h("span", { title: each.address }, each.client_id)],
  ["Broker", (each) => h("span.chip", each.broker)],
  ["API", (each) => [each.api, " ", h("span.dim", versionOf(each))], "tight"],
  ["About", (each) => each.http_request ?? [...each.groups, ...each.topics].join(", ")],
  ["Took", (each) => duration(each.duration_ms), "number", (each) => each.duration_ms],
  [
    "Result",
    (each) => [faultBadge(each), errorBadges(each), !each.errors.length && badge("ok", "good")],
    "last",
  ],
];

function isWanted(each, { filter, errors, fault }) {
  const hasFailed = each.errors.some((error) => error !== "MEMBER_ID_REQUIRED");
  if ((errors && !hasFailed) || (fault && `${each.fault}` !== fault)) return false;
  const result = [each.fault !== null && `fault ${each.fault}`, !each.errors.length && "ok"];
  const about = [each.http_request ?? [], each.groups, each.topics].flat();
  const names = [each.client_id, each.api, versionOf(each), about];
  return holds([names, each.errors, result.filter(Boolean)].flat(2).join(" "), filter);
}

// These outlive a change of filter, which changes the address.
let latest, paused;

export function requestsPage({ query }, isSamePage) {
  if (!isSamePage) latest = paused = undefined;
  // Failures and faults' hits are kept apart, so that other requests do not displace them.
  const kept = { errors_only: Boolean(query.errors), fault: query.fault, limit: KEPT_REQUESTS };
  if (latest?.key !== JSON.stringify(kept)) {
    latest = { key: JSON.stringify(kept), source: recentRequests(kept) };
  }
  const { source } = latest;
  const pause = () => {
    paused = paused ? undefined : { value: source.value ?? [] };
    redraw();
  };
  const list = (all) => {
    const shown = all.filter((each) => isWanted(each, query));
    const among = `${counted(shown.length, "request")} of the last ${exact(all.length)}`;
    const footer = h("footer", paused ? `Paused: ${among}.` : `${among}.`);
    if (shown.length) return [table(COLUMNS, shown, keyOf, { isFixed: true }), footer];
    if (!query.errors && !query.filter && !query.fault) {
      return empty("requests", "No requests yet", "Point a Kafka client at this cluster.");
    }
    const hint = paused ? "Only those from before the pause count." : "The last 1,000 are kept.";
    return empty("search", "No request matches", hint);
  };
  const draw = () => [
    heading(
      "Requests",
      "From clients, newest first.",
      filterBox(query, "Client, API, topic, path or error"),
      toggle("errors", "Errors only", Boolean(query.errors)),
      button("Pause", pause, { "aria-pressed": `${Boolean(paused)}` }),
      query.fault &&
        button(`Fault ${query.fault} only`, () => choose({ fault: "" }), {
          "aria-pressed": "true",
        }),
    ),
    card(null, loaded(paused ?? source, list)),
  ];
  return { sources: [source], draw };
}
