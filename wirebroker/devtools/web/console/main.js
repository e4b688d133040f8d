// The frame around the pages, and the beat that keeps them fresh.
// A page is a function from a route, and whether only its query has changed, to `{sources, draw}`.

import { ignoreRepeatedClick } from "./actions.js";
import { h, patch } from "./dom.js";
import { duration } from "./format.js";
import { icon } from "./icons.js";
import { onKey, showShortcuts } from "./keyboard.js";
import { badge, button, card, empty, problem } from "./parts.js";
import { currentRoute, href } from "./routes.js";
import { cluster, faults, hasNoBroker, isLost, refresh, watch } from "./sources.js";
import { brokersDown, brokersPage } from "./views/brokers.js";
import { faultsPage, isArmed } from "./views/faults.js";
import { groupPage, groupsPage } from "./views/groups.js";
import { overviewPage } from "./views/overview.js";
import { requestsPage } from "./views/requests.js";
import { schemasPage } from "./views/schemas.js";
import { subjectPage } from "./views/subject.js";
import { topicPage } from "./views/topic.js";
import { topicsPage } from "./views/topics.js";
import { transactionsPage } from "./views/transactions.js";

const BEAT_MS = 1000;
const SECTIONS = new Map([
  ["overview", { title: "Overview", list: overviewPage }],
  ["topics", { title: "Topics", list: topicsPage, one: topicPage }],
  ["groups", { title: "Groups", list: groupsPage, one: groupPage }],
  ["transactions", { title: "Transactions", list: transactionsPage }],
  ["brokers", { title: "Brokers", list: brokersPage }],
  ["requests", { title: "Requests", list: requestsPage }],
  ["faults", { title: "Faults", list: faultsPage }],
  ["schemas", { title: "Schemas", list: schemasPage, one: subjectPage }],
]);

const missingPage = () => ({
  sources: [],
  draw: () => card(null, empty("search", "No such page", "Pick one from the menu.")),
});

let route, page;
let visit = 0; // Fields keep what was typed into them until it changes.

function navigate() {
  const before = route;
  route = currentRoute();
  route.section ||= "overview";
  const section = SECTIONS.get(route.section);
  const isSamePage = before?.section === route.section && before.name === route.name;
  const open = (route.name === undefined ? section?.list : section?.one) ?? missingPage;
  page = open(route, isSamePage);
  document.title = [route.name ?? section?.title, "wirebroker"].filter(Boolean).join(" · ");
  if (!isSamePage) {
    document.querySelector("dialog")?.close();
    visit++;
    scrollTo(0, 0);
  }
  watch([cluster, faults, ...page.sources]);
  draw();
  showChoices();
}

/** After Back or Forward, a field that was typed in would otherwise keep its text. */
function showChoices() {
  for (const field of document.querySelectorAll("main input")) field.value = field.defaultValue;
  for (const option of document.querySelectorAll("main option[selected]")) option.selected = true;
}

function warningOf(section) {
  const count = {
    brokers: cluster.value && brokersDown(cluster.value),
    faults: faults.value?.filter(isArmed).length,
  }[section];
  return count > 0 && badge(count, "warn");
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}

function connection() {
  const status = (tone, text) => h("span.pulse", { class: tone }, text);
  if (cluster.error) return status("bad", isLost() ? "No answer" : "Refused");
  if (!cluster.value) return status("off", "Connecting");
  return hasNoBroker() ? status("warn", "No broker is up") : status("good", "Connected");
}

function sidebar() {
  const link = ([name, { title }], at) =>
    h(
      "a",
      {
        href: href(name),
        "data-shortcut": at + 1,
        "aria-current": name === route.section && "page",
      },
      icon(name),
      h("span", title),
      warningOf(name),
    );
  const tool = (symbol, title, onclick, key) =>
    button(icon(symbol), onclick, { class: "quiet", title, "data-shortcut": key });
  const shift = cluster.value?.clock_shift_ms;
  return [
    h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "wirebroker"),
    h("nav", [...SECTIONS].map(link)),
    h(
      "div.status",
      connection(),
      cluster.value?.bootstrap_servers
        .split(",")
        .slice(0, 3)
        .map((each) => h("code", each)),
      shift > 0 && badge(`Clock ${duration(shift)} ahead`, "warn"),
    ),
    h(
      "div.tools",
      tool("theme", "Light or dark", switchTheme, "t"),
      tool("keys", "Keyboard", showShortcuts, "?"),
      h("a.button.quiet", { href: "openapi.json", title: "The API, as OpenAPI" }, icon("code")),
    ),
  ];
}

/** New rows must not move an open record that the user is reading. */
function keepingPlace(change) {
  const box = (row) => row.getBoundingClientRect();
  const details = () => [...document.querySelectorAll("tr.detail")];
  const open = details();
  const anchor = open.find((row) => box(row).bottom > 0 && box(row).top < innerHeight);
  const top = anchor && box(anchor).top;
  change();
  const wasToggled = details().length !== open.length;
  if (anchor?.isConnected && !wasToggled) scrollBy(0, box(anchor).top - top);
}

function draw() {
  const lost =
    isLost() && problem({ message: `${cluster.error.message} This view is out of date.` });
  patch(document.getElementById("side"), sidebar());
  const content = h("div.content", { "data-key": visit, class: lost && "stale" }, page.draw());
  keepingPlace(() => patch(document.getElementById("main"), lost, content));
}

let isDrawDue = false;

function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    draw();
  });
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("hashchange", navigate);
addEventListener("redraw", drawSoon);
addEventListener("click", ignoreRepeatedClick, { capture: true });
addEventListener("visibilitychange", () => refresh(true));
addEventListener("keydown", onKey);
setInterval(() => refresh(false), BEAT_MS);
navigate();
