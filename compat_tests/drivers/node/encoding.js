// How bytes and errors cross to the tests.
const toBytes = (text) => (text === null ? null : Buffer.from(text, "base64"));
const toText = (bytes) => (bytes === null ? null : bytes.toString("base64"));

function errorCode(error) {
  if (!error || typeof error.code === "number") {
    return error?.code;
  }
  return errorCode(error.cause ?? error.errors?.[0] ?? (error.groups ?? error.partitions)?.[0].error);
}

const failure = (error) => ({ error: { code: errorCode(error), message: error.stack } });

module.exports = { failure, toBytes, toText };
