// The cluster at a glance.

import { chart } from "../chart.js";
import { h } from "../dom.js";
import { bytes, counted, exact, listed, NONE, rough, sum, total } from "../format.js";
import { badge, card, empty, heading, loaded, stat, topicLink } from "../parts.js";
import { href } from "../routes.js";
import { cluster, diagnostics, groups, topics, traffic } from "../sources.js";
import { table } from "../table.js";
import { brokersDown } from "./brokers.js";
import { findingsCard } from "./findings.js";
import { lagOverview, lagsOf } from "./groups.js";
import { failureList, recentRequests } from "./requests.js";
import { registryAddress } from "./schemas.js";
import { isOffline, isUnderReplicated } from "./topics.js";

const LISTED_PARTITIONS = 20;

function brokerStat(described) {
  const [count, down] = [
    described.brokers.length + described.remote_brokers.length,
    brokersDown(described),
  ];
  const note = down ? `${down} stopped or cut off` : "All running";
  return [`${count - down} / ${count}`, note, down ? "warn" : "good"];
}

function topicStat(all) {
  const own = all.filter((topic) => !topic.is_internal);
  const partitions = own.flatMap((topic) => topic.partitions);
  const [offline, short] = [isOffline, isUnderReplicated].map((is) => partitions.filter(is).length);
  const notes = [
    counted(partitions.length, "partition"),
    offline && `${exact(offline)} offline`,
    short && `${exact(short)} under-replicated`,
  ];
  return [
    exact(own.length),
    notes.filter(Boolean).join(", "),
    offline ? "bad" : short ? "warn" : "",
  ];
}

function groupStat({ items, coordinators }) {
  if (coordinators.offline)
    return [total([items.length || null, null]), "A coordinator is offline", "bad"];
  const members = sum(items, (group) => group.members.length);
  return [exact(items.length), counted(members, "member")];
}

function lagStat({ items, coordinators }) {
  const lags = [...items.flatMap(lagsOf), ...(coordinators.offline ? [null] : [])];
  const behind = items.filter((group) => group.lag > 0).length;
  const notes = [
    behind && `${counted(behind, "group")} behind`,
    lags.includes(null) && "some of it is unknown",
  ];
  return [total(lags), notes.filter(Boolean).join(", ") || "No group is behind"];
}

function offlinePartitions() {
  const affected = (topics.value ?? [])
    .filter((topic) => topic.partitions.some(isOffline))
    .sort((a, b) => a.is_internal - b.is_internal);
  const offlineIn = (topic) => topic.partitions.filter(isOffline);
  const replicasOf = (topic) => [...new Set(offlineIn(topic).flatMap((each) => each.replicas))];
  const columns = [
    [
      "Topic",
      (t) => [topicLink(t.name, { tab: "partitions" }), t.is_internal && badge("internal")],
    ],
    [
      "Partitions",
      (topic) =>
        listed(
          offlineIn(topic).map(({ index }) => index),
          LISTED_PARTITIONS,
        ),
    ],
    [
      "On brokers",
      (topic) =>
        replicasOf(topic)
          .sort((a, b) => a - b)
          .join(", "),
    ],
  ];
  return (
    affected.length > 0 &&
    card(
      "Offline partitions",
      table(columns, affected, (t) => t.name),
    )
  );
}

function tile(section, label, source, read) {
  const parts = source.value ? read(source.value) : [NONE, source.error ? "Unknown" : "Loading"];
  return h("a", { href: href(section) }, stat(label, ...parts));
}

function rateChart(name, format, ...series) {
  return card(
    name,
    loaded(traffic, (samples) => {
      const line = ([label, field, tone]) => ({
        label,
        tone,
        values: samples.map((s) => s[field]),
      });
      return chart(
        name,
        samples.map((sample) => sample.time_ms),
        series.map(line),
        format,
      );
    }),
  );
}

export function overviewPage() {
  const failures = recentRequests({ errors_only: true, limit: 5 });
  const findings = diagnostics("findings");
  const calm = () => empty("requests", "No errors", "No recent request has failed.");
  const draw = () => [
    heading(
      "Overview",
      cluster.value && [`wirebroker ${cluster.value.version}`, registryAddress()],
    ),
    h(
      "div.stats",
      tile("brokers", "Brokers", cluster, brokerStat),
      tile("topics", "Topics", topics, topicStat),
      tile("groups", "Groups", groups, groupStat),
      tile("groups", "Lag", groups, lagStat),
    ),
    offlinePartitions(),
    findingsCard(findings),
    h(
      "div.halves",
      rateChart(
        "Throughput",
        (rate) => `${bytes(rate)}/s`,
        ["In", "bytes_in_per_s"],
        ["Out", "bytes_out_per_s"],
      ),
      rateChart(
        "Requests",
        (rate) => `${rough(rate)}/s`,
        ["All", "requests_per_s"],
        ["Errors", "errors_per_s", "bad"],
      ),
      card("Consumer lag", loaded(groups, lagOverview)),
      card(
        "Latest errors",
        loaded(failures, (all) => (all.length ? failureList(all) : calm())),
        h("a", { href: href("requests", undefined, { errors: 1 }) }, "See all"),
      ),
    ),
  ];
  return { sources: [topics, groups, traffic, failures, findings], draw };
}
