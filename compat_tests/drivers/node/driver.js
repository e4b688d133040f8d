// The driver for KafkaJS: the request loop.
const readline = require("node:readline");
const { Kafka, logLevel } = require("kafkajs");
const { Admin } = require("./admin");
const { Consumer } = require("./consumer");
const { failure } = require("./encoding");
const { Producer } = require("./producer");

const kinds = { admin: Admin, consumer: Consumer, producer: Producer };
const handles = new Map();

function connect(settings) {
  return new Kafka({
    brokers: [settings.bootstrap],
    clientId: settings.client_id,
    logLevel: logLevel.WARN,
    // Standard output carries the replies.
    logCreator: () => (entry) => console.error(JSON.stringify(entry.log)),
    retry: {
      initialRetryTime: settings.backoff_ms,
      maxRetryTime: 10 * settings.backoff_ms,
      retries: 200,
    },
  });
}

async function perform(request) {
  if (request.op === "open") {
    const opened = new kinds[request.kind]();
    await opened.open(connect(request), { ...request, consumer: handles.get(request.consumer) });
    handles.set(request.handle, opened);
    return null;
  }
  const method = request.op.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  return handles.get(request.handle)[method](request);
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const reply = await perform(JSON.parse(line)).then((result) => ({ result }), failure);
    console.log(JSON.stringify(reply));
  }
  process.exit(0);
}

main();
