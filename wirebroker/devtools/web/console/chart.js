// Lines over time. The legend reads out the point under the pointer, or else the latest.

import { h } from "./dom.js";
import { clock } from "./format.js";
import { redraw } from "./sources.js";

const SIZE = 1000;
const SHORTEST_SPAN_MS = 20_000;
const pointed = new Map(); // By chart, how far across it the pointer is.

/** A top whose half is a round number too. */
function ceiling(highest) {
  const power = 10 ** Math.floor(Math.log10(Math.max(highest, 2)));
  return [2, 4, 6, 8, 10].map((step) => step * power).find((top) => top >= highest);
}

/** Each of `series` is `{label, values, tone}`, with a value or null for each of `times`. */
export function chart(name, times, series, format) {
  const end = times.at(-1) ?? Date.now();
  const span = Math.max(end - (times[0] ?? end), SHORTEST_SPAN_MS);
  const top = ceiling(Math.max(0, ...series.flatMap((each) => each.values.map(Number))));
  const x = (time) => (SIZE * (1 - (end - time) / span)).toFixed(1);
  const y = (value) => (SIZE * (1 - Number(value) / top)).toFixed(1);
  const isPointed = pointed.has(name) && times.length > 0;
  const pointedTime = end - span * (1 - pointed.get(name));
  const at = isPointed ? times.findIndex((time) => time >= pointedTime) : times.length - 1;
  const toneOf = (each, number) => each.tone ?? `series-${number}`;

  const curve = (each, number) => {
    const known = times.map((time, i) => [time, each.values[i]]).filter(([, v]) => v !== null);
    if (!known.length) return null;
    const d = `M${known.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}h0`;
    const tone = toneOf(each, number);
    return [
      h("path.area", { class: tone, d: `${d}V${SIZE}H${x(known[0][0])}z` }),
      h("path.curve", { class: tone, d }),
    ];
  };
  const onpointermove = ({ currentTarget, clientX }) => {
    const box = currentTarget.getBoundingClientRect();
    pointed.set(name, Math.min((clientX - box.left) / box.width, 1));
    redraw();
  };
  const onpointerleave = () => pointed.delete(name) && redraw();
  const reading = ({ values }) => ((values[at] ?? null) === null ? "–" : format(values[at]));
  const frame = { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" };

  return h(
    "div.chart",
    h(
      "div.legend",
      series.map((each, number) =>
        h(
          "span",
          h("i", { class: toneOf(each, number) }),
          h("bdi", each.label),
          h("b", reading(each)),
        ),
      ),
      isPointed && h("time", clock(times[at])),
    ),
    h(
      "div.y-axis",
      [top, top / 2, 0].map((value) => h("span", format(value))),
    ),
    h(
      "svg",
      { ...frame, role: "img", "aria-label": name, onpointermove, onpointerleave },
      [0, SIZE / 2, SIZE].map((level) => h("line.grid", { x2: SIZE, y1: level, y2: level })),
      series.map(curve),
      isPointed && h("line.pointer", { x1: x(times[at]), x2: x(times[at]), y2: SIZE }),
    ),
    h(
      "div.x-axis",
      [1, 0.5, 0].map((part) => h("span", clock(end - span * part))),
    ),
  );
}
