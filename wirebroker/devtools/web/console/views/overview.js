// The cluster at a glance.

import { chart } from "../chart.js";
import { h } from "../dom.js";
import { bytes, counted, exact, rough, sum } from "../format.js";
import { card, empty, heading, loaded, stat } from "../parts.js";
import { href } from "../routes.js";
import { cluster, groups, topics, traffic } from "../sources.js";
import { isWell } from "./brokers.js";
import { lagChart } from "./groups.js";
import { failureList, recentRequests } from "./requests.js";
import { isUnderReplicated } from "./topics.js";

function brokerStat({ brokers }) {
  const down = brokers.filter((broker) => !isWell(broker)).length;
  const note = down ? `${down} stopped or cut off` : "All running";
  return [`${brokers.length - down} / ${brokers.length}`, note, down ? "warn" : "good"];
}

function topicStat(all) {
  const own = all.filter((topic) => !topic.is_internal);
  const partitions = own.flatMap((topic) => topic.partitions);
  const short = partitions.filter(isUnderReplicated).length;
  const note = short ? `${short} under-replicated` : counted(partitions.length, "partition");
  return [exact(own.length), note, short ? "warn" : ""];
}

const groupStat = (all) => [
  exact(all.length),
  counted(
    sum(all, (group) => group.members.length),
    "member",
  ),
];

function lagStat(all) {
  const behind = all.filter((group) => group.lag > 0).length;
  const unknown = sum(all, (group) => group.offsets.filter((each) => each.lag === null).length);
  const notes = [
    behind && `${counted(behind, "group")} behind`,
    unknown && `unknown for ${counted(unknown, "partition")}`,
  ];
  const note = notes.filter(Boolean).join(", ") || "Every commit is up to date";
  return [exact(sum(all, (group) => group.lag)), note];
}

function tile(section, label, source, read) {
  const parts = source.value ? read(source.value) : ["–", source.error?.code ?? "Loading"];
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
  const calm = () => empty("requests", "No errors", "No recent request has failed.");
  const draw = () => [
    heading("Overview", cluster.value && `wirebroker ${cluster.value.version}`),
    h(
      "div.stats",
      tile("brokers", "Brokers", cluster, brokerStat),
      tile("topics", "Topics", topics, topicStat),
      tile("groups", "Groups", groups, groupStat),
      tile("groups", "Lag", groups, lagStat),
    ),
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
      card("Consumer lag", loaded(groups, lagChart)),
      card(
        "Latest errors",
        loaded(failures, (all) => (all.length ? failureList(all) : calm())),
        h("a", { href: href("requests", undefined, { errors: 1 }) }, "See all"),
      ),
    ),
  ];
  return { sources: [topics, groups, traffic, failures], draw };
}
