// Line drawings on a grid of 20.

import { h } from "./dom.js";

const PATHS = {
  overview: "M2 10h3.5l2.5-6 4 12 2.5-6H18",
  topics: "M3 4h14v4H3zM3 12h14v4H3zM7 4v4M11 4v4M7 12v4",
  groups:
    "M5 6.5a2.5 2.5 0 1 0 5 0 2.5 2.5 0 1 0-5 0M2.5 16a5 4 0 0 1 10 0M13 4.3a2.4 2.4 0 0 1 0 4.4M15 12.5c1.5.7 2.5 1.8 2.5 3.5",
  transactions: "M3 7h13l-3-3M17 13H4l3 3",
  brokers:
    "M4 3h12a1 1 0 0 1 1 1v12a1 1 0 0 1-1 1H4a1 1 0 0 1-1-1V4a1 1 0 0 1 1-1M3 10h14M6 6.5h1M6 13.5h1",
  requests: "M7 5h10M7 10h10M7 15h10M3 5h.5M3 10h.5M3 15h.5",
  faults: "M11 2 4 11.5h5.5L9 18l7-9.5h-5.5z",
  schemas:
    "M7.5 3C5.5 3 5 4 5 5.5v2C5 9 4.2 10 3 10c1.2 0 2 1 2 2.5v2C5 16 5.5 17 7.5 17M12.5 3c2 0 2.5 1 2.5 2.5v2c0 1.5.8 2.5 2 2.5-1.2 0-2 1-2 2.5v2c0 1.5-.5 2.5-2.5 2.5",
  plus: "M10 4v12M4 10h12",
  search: "M3 9a6 6 0 1 0 12 0A6 6 0 1 0 3 9M13.5 13.5 17 17",
  theme: "M3 10a7 7 0 1 0 14 0 7 7 0 1 0-14 0M10 3v14M10 7l3-3M10 11l5.5-5.5M10 15l6.5-6.5",
  keys: "M2 5h16v10H2zM5 8h.5M8.2 8h.5M11.4 8h.5M14.5 8h.5M6.5 12h7",
  code: "M7 6l-4 4 4 4M13 6l4 4-4 4",
  alert: "M10 3l8 14H2zM10 8.5V12M10 14.4v.1",
  open: "M8 5l5 5-5 5",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
