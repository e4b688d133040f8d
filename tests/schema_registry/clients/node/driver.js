// The driver for @confluentinc/schemaregistry: one line of JSON in, one line of JSON out.
const readline = require("node:readline");
const { createFileRegistry, fromBinary, fromJson, toJson } = require("@bufbuild/protobuf");
const { FileDescriptorSetSchema } = require("@bufbuild/protobuf/wkt");
const sr = require("@confluentinc/schemaregistry");

const HEADER = "__value_schema_id";
const serializers = {
  AVRO: sr.AvroSerializer,
  JSON: sr.JsonSerializer,
  PROTOBUF: sr.ProtobufSerializer,
};
const deserializers = {
  AVRO: sr.AvroDeserializer,
  JSON: sr.JsonDeserializer,
  PROTOBUF: sr.ProtobufDeserializer,
};

const bytes = (text) => Buffer.from(text, "base64");

async function register(client, { topic, type, schema, imports }) {
  const references = [];
  for (const [name, text] of Object.entries(imports)) {
    const { version } = await client.registerFullResponse(name, { schemaType: type, schema: text });
    references.push({ name, subject: name, version });
  }
  return client.register(`${topic}-value`, { schemaType: type, schema, references });
}

const operations = {
  async write(client, request) {
    let { value } = request;
    // Left to itself, a serializer derives the schema from the value, and registers it.
    let config = { autoRegisterSchemas: true };
    if (request.type === "PROTOBUF") {
      const files = fromBinary(FileDescriptorSetSchema, bytes(request.descriptors));
      config.registry = createFileRegistry(files);
      value = fromJson(config.registry.getMessage(request.message), value);
    } else if (request.schema) {
      config = { useSchemaId: await register(client, request), validate: true };
    }
    if (request.in_header) config.schemaIdSerializer = sr.HeaderSchemaIdSerializer;
    const serializer = new serializers[request.type](client, sr.SerdeType.VALUE, config);
    const headers = {};
    const payload = await serializer.serialize(request.topic, value, headers);
    return { payload: payload.toString("base64"), header: headers[HEADER]?.toString("base64") ?? null };
  },

  async read(client, { topic, type, payload, header }) {
    const deserializer = new deserializers[type](client, sr.SerdeType.VALUE, { validate: true });
    const headers = header ? { [HEADER]: bytes(header) } : {};
    const value = await deserializer.deserialize(topic, bytes(payload), headers);
    if (type !== "PROTOBUF") return value;
    return toJson(deserializer.fileRegistry.getMessage(value.$typeName), value);
  },

  call: (client, request) => client[request.method](...request.arguments),
};

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    // A new client has empty caches, so it has to ask the registry.
    const client = new sr.SchemaRegistryClient({ baseURLs: [request.url] });
    const reply = await operations[request.op](client, request).then(
      (result) => ({ result }),
      (error) => ({ error: { message: error.stack, code: error.errorCode } }),
    );
    console.log(JSON.stringify(reply));
  }
  process.exit(0);
}

main();
