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

async function call(method, path, body) {
  let response, text;
  try {
    const headers = body && { "Content-Type": "application/json" };
    response = await fetch(new URL(`api/${path}`, BASE), { method, headers, body });
    text = await response.text();
  } catch {
    throw new Refusal("UNREACHABLE", "wirebroker does not answer. Is it still running?");
  }
  if (response.status === 204) return null;
  if (!response.headers.get("Content-Type")?.includes("json")) {
    throw new Refusal(`HTTP ${response.status}`, text.slice(0, 200));
  }
  const reply = JSON.parse(text, exactly);
  if (!response.ok) throw new Refusal(reply.error, reply.message);
  return reply;
}

export const get = (path, query = {}) => call("GET", path + queryOf(query));
export const post = (path, fields = {}) => call("POST", path, JSON.stringify(fields));
export const remove = (path, query = {}) => call("DELETE", path + queryOf(query));
export const topicPath = (name) => `topics/${encodeURIComponent(name)}`;
