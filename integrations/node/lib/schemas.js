"use strict";

const { isUint8Array } = require("node:util").types;
const json = require("./json");

function schemaText(schema) {
  if (typeof schema === "string") return schema;
  if (isUint8Array(schema)) return new TextDecoder("utf-8", { fatal: true }).decode(schema);
  // A URL would go as a JSON string, and a promise as {}, which is a valid JSON Schema.
  if (!["[object Object]", "[object Array]"].includes(Object.prototype.toString.call(schema))) {
    throw new TypeError(`A schema is text, a Buffer or a plain object, not ${schema}.`);
  }
  return json.stringify(schema);
}

module.exports = { schemaText };
