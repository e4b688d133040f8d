// Numbers and times as people read them. Only `rough`, `bytes` and `duration` round.

export const NONE = "–";
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const DAY_MS = 86_400_000;

export const exact = (number) => (number === null ? NONE : number.toLocaleString("en"));
export const rough = (number) => COMPACT.format(number);
export const counted = (count, noun) => `${exact(count)} ${noun}${count == 1 ? "" : "s"}`;
export const words = (name) => name.replace(/(?<=[a-z])(?=[A-Z])/g, " ").toLowerCase();

export function bytes(count) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  let step = 0;
  for (; count >= 999.5 && step < units.length - 1; step++) count /= 1000;
  return `${THREE_DIGITS.format(count)} ${units[step]}`;
}

export function duration(ms) {
  const units = [
    [DAY_MS, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
  ];
  const [size, unit] = units.find(([each]) => ms >= each) ?? [1, "ms"];
  return `${THREE_DIGITS.format(Number(ms) / size)} ${unit}`;
}

const padded = (number, width = 2) => String(number).padStart(width, "0");

export function clock(ms) {
  const date = new Date(ms);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map((n) => padded(n)).join(":");
}

/** Local time, with the date unless it is today's. A producer may send what is no date at all. */
export function moment(ms) {
  const date = new Date(Number(ms));
  if (ms < 0 || Number.isNaN(date.getTime())) return String(ms);
  const time = `${clock(date)}.${padded(date.getMilliseconds(), 3)}`;
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.getFullYear()}-${padded(date.getMonth() + 1)}-${padded(date.getDate())} ${time}`;
}

const LOCAL_TIME =
  /^(?:(\d{4})[-/](\d\d?)[-/](\d\d?))?[ T]*(?:(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,3}))?)?)?$/i;

/** A time as `moment` shows it gets its zone. Anything else is left for the API to read. */
export function withZone(typed) {
  const text = typed.trim();
  const [, year, month, day, hour, minute, second, fraction] = text.match(LOCAL_TIME) ?? [];
  if (!year && !hour) return text;
  const date = year ? new Date(year, month - 1, day) : new Date();
  const isDay = !year || (date.getMonth() === month - 1 && date.getDate() === Number(day));
  if (!isDay || hour > 23 || minute > 59 || second > 59) {
    throw new Error(`There is no such time as "${text}".`);
  }
  date.setHours(hour ?? 0, minute ?? 0, second ?? 0, (fraction ?? "").padEnd(3, "0"));
  return date.toISOString();
}

/** A number as `exact` shows it, without its separators. Anything else is only trimmed. */
export const ungrouped = (typed) =>
  typed.trim().replace(/^[-+]?\d{1,3}([,_ ]\d{3})+$/, (number) => number.replace(/[,_ ]/g, ""));

/** A sum with unknown parts is only a lower bound. */
export function total(values) {
  const known = values.filter((value) => value !== null);
  if (known.length === values.length) return exact(sum(known, (value) => value));
  return known.length ? `≥ ${exact(sum(known, (value) => value))}` : "unknown";
}

export const listed = (names, most = 10) =>
  names.slice(0, most).join(", ") +
  (names.length > most ? ` and ${exact(names.length - most)} more` : "");

export const sum = (items, of) => items.reduce((total, item) => total + BigInt(of(item) ?? 0), 0n);
export const lessThan = (one, other) => (one < other ? -1 : Number(one > other));
