// JSON in which an integer beyond 2^53 is a bigint. Node 20's JSON cannot do that by itself.
"use strict";

const { randomUUID } = require("node:crypto");

// Starts a string that stands for a bigint. It is random, so no record holds it.
const MARK = randomUUID();

function parse(text) {
  let isInString = false;
  const marked = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') isInString = !isInString;
    const isLarge = !isInString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return isLarge ? `"${MARK}${token}"` : token;
  });
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

function stringify(value) {
  const marked = JSON.stringify(value, (_, each) =>
    typeof each === "bigint" ? `${MARK}${each}` : each,
  );
  return marked.replace(new RegExp(`"${MARK}(-?\\d+)"`, "g"), "$1");
}

module.exports = { parse, stringify };
