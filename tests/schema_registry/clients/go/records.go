// Records in the registry's wire format. sr frames them, and leaves the payload to a codec.
package main

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/sr"
)

var framing sr.ConfluentHeader

func write(client *sr.Client, req request) any {
	schema := sr.Schema{Type: req.Type, Schema: req.Schema}
	for name, text := range req.Imports {
		created := must(client.CreateSchema(ctx, name, sr.Schema{Type: req.Type, Schema: text}))
		reference := sr.SchemaReference{Name: name, Subject: name, Version: created.Version}
		schema.References = append(schema.References, reference)
	}
	created := must(client.CreateSchema(ctx, req.Topic+"-value", schema))
	schema, imports := fetch(client, created.ID, "")
	var payload []byte
	var index []int
	switch schema.Type {
	case sr.TypeAvro:
		payload = encodeAvro(parseAvro(schema.Schema, imports), req.Value)
	case sr.TypeProtobuf:
		payload, index = encodeProtobuf(parseProtobuf(schema.Schema, imports), req.Message, req.Value)
	case sr.TypeJSON:
		payload = validJSON(schema.Schema, imports, req.Value)
	}
	if req.InHeader {
		return record{payload, must(framing.AppendEncodeGUID(nil, created.GUID, index))}
	}
	return record{Payload: append(must(framing.AppendEncode(nil, created.ID, index)), payload...)}
}

// read knows nothing of the schema but what the registry says.
func read(client *sr.Client, req request) any {
	id, guid, rest, err := framing.DecodeIDOrGUID(append(req.Header, req.Payload...))
	check(err)
	schema, imports := fetch(client, id, guid)
	switch schema.Type {
	case sr.TypeAvro:
		return decodeAvro(parseAvro(schema.Schema, imports), rest)
	case sr.TypeProtobuf:
		index, payload, err := framing.DecodeIndex(rest, 0)
		check(err)
		return decodeProtobuf(parseProtobuf(schema.Schema, imports), index, payload)
	}
	return json.RawMessage(validJSON(schema.Schema, imports, rest))
}

// fetch returns a schema and the text of each of its references. Protobuf comes as descriptors.
func fetch(client *sr.Client, id int, guid string) (sr.Schema, map[string]string) {
	serialized := sr.WithParams(ctx, sr.Format("serialized"))
	var schema sr.Schema
	if guid == "" {
		schema = must(client.SchemaByID(serialized, id))
	} else {
		schema = must(client.SchemaByGUID(serialized, guid)).Schema
	}
	imports := map[string]string{}
	for _, each := range schema.References {
		imports[each.Name] = must(client.SchemaByVersion(serialized, each.Subject, each.Version)).Schema.Schema
	}
	return schema, imports
}
