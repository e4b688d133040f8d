// Calls to the JSON API.

// Without any user name and password that the page's own address holds: fetch refuses those.
const BASE = location.origin + location.pathname;

export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** An integer that a double cannot hold becomes a BigInt. */
function exactly(_key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value;
}

export function queryOf(fields) {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined && value !== null);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** 64-bit numbers are written in full. */
const bodyOf = (fields) =>
  JSON.stringify(fields, (_, value) => (typeof value === "bigint" ? JSON.rawJSON(value) : value));

async function call(method, path, body, signal, prepare = (json) => json) {
  let response, content;
  const type = () => response.headers.get("Content-Type") ?? "";
  try {
    const headers = body ? { "Content-Type": "application/json" } : {};
    response = await fetch(new URL(`api/${path}`, BASE), { method, headers, body, signal });
    content = await (type().includes("octet-stream") ? response.blob() : response.text());
  } catch {
    throw new Refusal("UNREACHABLE", "wirebroker does not answer. Is it still running?");
  }
  if (response.status === 204) return null;
  if (content instanceof Blob) return content;
  if (!type().includes("json")) throw new Refusal(`HTTP ${response.status}`, content.slice(0, 200));
  // A reviver makes parsing several times slower, and a shorter integer needs none.
  const reply = JSON.parse(prepare(content), /\d{16}/.test(content) ? exactly : undefined);
  if (!response.ok) throw new Refusal(reply.error, reply.message);
  return reply;
}

export const get = (path, query = {}, signal) => call("GET", path + queryOf(query), null, signal);
/** `prepare` may change the text of the reply before it is parsed. */
export const post = (path, fields = {}, signal, prepare) =>
  call("POST", path, bodyOf(fields), signal, prepare);
export const remove = (path, query = {}) => call("DELETE", path + queryOf(query));
export const topicPath = (name) => `topics/${encodeURIComponent(name)}`;

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(blob);
  link.click();
  URL.revokeObjectURL(link.href);
}
