// Records to and from the HTTP API's form, in which bytes are text or { base64 }.
"use strict";

const { isAnyArrayBuffer } = require("node:util").types;
const json = require("./json");

function encodeRecord(record) {
  if (record?.value === undefined) {
    throw new TypeError('A record needs a value, which may be null, as in { value: "a" }.');
  }
  const { key, value, headers = [], ...others } = record;
  const pairs = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  return {
    ...others,
    key: encodeBytes(key),
    value: encodeBytes(value),
    headers: pairs.map(([name, each]) => [name, encodeBytes(each)]),
  };
}

function encodeBytes(data = null) {
  if (data === null || typeof data === "string") return data;
  // Not `instanceof`: jest gives each test file classes of its own.
  if (isAnyArrayBuffer(data)) return { base64: Buffer.from(data).toString("base64") };
  if (ArrayBuffer.isView(data)) {
    return {
      base64: Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64"),
    };
  }
  return json.stringify(data);
}

function decodeRecord({ key, value, headers, decoded, decoded_key: decodedKey, ...others }) {
  return {
    ...others,
    key: decodeBytes(key),
    value: decodeBytes(value),
    headers: headers.map(([name, each]) => [name, decodeBytes(each)]),
    ...(decoded && { decoded: inCamelCase(decoded) }),
    ...(decodedKey && { decodedKey: inCamelCase(decodedKey) }),
  };
}

function inCamelCase({ schema_id: schemaId, schema_type: schemaType, ...others }) {
  return { ...others, schemaId, schemaType };
}

function decodeBytes(data) {
  if (data === null) return null;
  return typeof data === "string" ? Buffer.from(data) : Buffer.from(data.base64, "base64");
}

module.exports = { decodeRecord, encodeRecord };
