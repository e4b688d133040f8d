"use strict";

const { request } = require("node:http");
const { buffer } = require("node:stream/consumers");
const json = require("./json");

class ClusterError extends Error {
  name = "ClusterError";

  constructor(code, message, status) {
    super(`${code}: ${message}`);
    this.code = code;
    this.status = status;
  }
}

async function callApi({ url, token }, method, path, fields) {
  refuseInexactNumbers(fields);
  const target = new URL(`${url}/api${path}`);
  const hasBody = method.toUpperCase() === "POST";
  for (const [name, value] of hasBody ? [] : Object.entries(fields)) {
    if (value !== undefined && value !== null) target.searchParams.append(name, value);
  }
  const response = await new Promise((resolve, reject) => {
    // The global agent and `fetch` may have been pointed at a proxy.
    request(target, { method, agent: false, headers: { authorization: `Bearer ${token}` } })
      .on("response", resolve)
      .on("error", reject)
      .end(hasBody ? json.stringify(fields) : undefined);
  });
  const body = await buffer(response);
  const isJson = response.headers["content-type"] === "application/json";
  const result = isJson ? json.parse(body.toString()) : body;
  if (response.statusCode >= 400) {
    throw new ClusterError(result.error, result.message, response.statusCode);
  }
  return response.statusCode === 204 ? undefined : result;
}

/** NaN would go as null, which means "not given", and a number past 2^53 is already rounded. */
function refuseInexactNumbers(value, name) {
  if (typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
    throw new RangeError(`"${name}" is ${value}: give a number within 2^53, or a bigint.`);
  }
  if (typeof value === "object" && value !== null) {
    for (const [key, each] of Object.entries(value)) refuseInexactNumbers(each, key);
  }
}

/** Unknown names go through too, for the broker to refuse. */
function toFields({ timeoutMs, ...options } = {}) {
  const snakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const fields = Object.entries(options).map(([name, value]) => [snakeCase(name), value]);
  if (timeoutMs !== undefined) fields.push(["timeout_s", timeoutMs / 1000]);
  return Object.fromEntries(fields);
}

/** A reply with its names in camel case, at every depth. */
function fromFields(value) {
  if (Array.isArray(value)) return value.map(fromFields);
  if (typeof value !== "object" || value === null) return value;
  const camelCase = (name) => name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());
  return Object.fromEntries(
    Object.entries(value).map(([name, each]) => [camelCase(name), fromFields(each)]),
  );
}

module.exports = { ClusterError, callApi, fromFields, toFields };
