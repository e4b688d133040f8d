// Payloads of the three formats, to and from JSON.
package main

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"path"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/twmb/avro"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func parseAvro(text string, imports map[string]string) *avro.Schema {
	var named avro.SchemaCache
	for _, each := range imports {
		must(named.Parse(each))
	}
	return must(named.Parse(text))
}

func encodeAvro(schema *avro.Schema, document []byte) []byte {
	var value any
	check(json.Unmarshal(document, &value))
	return must(schema.Encode(value))
}

func decodeAvro(schema *avro.Schema, payload []byte) (value any) {
	must(schema.Decode(payload, &value))
	return value
}

func parseProtobuf(text string, imports map[string]string) *protoregistry.Files {
	files := new(protoregistry.Files)
	check(files.RegisterFile(timestamppb.File_google_protobuf_timestamp_proto))
	add := func(name, encoded string) {
		var file descriptorpb.FileDescriptorProto
		check(proto.Unmarshal(must(base64.StdEncoding.DecodeString(encoded)), &file))
		file.Name = &name
		check(files.RegisterFile(must(protodesc.NewFile(&file, files))))
	}
	for name, each := range imports {
		add(name, each)
	}
	add(rootFile, text)
	return files
}

const rootFile = "root.proto"

func encodeProtobuf(files *protoregistry.Files, name string, document []byte) (payload []byte, index []int) {
	descriptor := must(files.FindDescriptorByName(protoreflect.FullName(name)))
	message := dynamicpb.NewMessage(descriptor.(protoreflect.MessageDescriptor))
	check(protojson.Unmarshal(document, message))
	for each := descriptor; each.Parent() != nil; each = each.Parent() {
		index = slices.Insert(index, 0, each.Index())
	}
	return must(proto.Marshal(message)), index
}

func decodeProtobuf(files *protoregistry.Files, index []int, payload []byte) json.RawMessage {
	descriptor := must(files.FindFileByPath(rootFile)).Messages().Get(index[0])
	for _, each := range index[1:] {
		descriptor = descriptor.Messages().Get(each)
	}
	message := dynamicpb.NewMessage(descriptor)
	check(proto.Unmarshal(payload, message))
	return must(protojson.Marshal(message))
}

func validJSON(text string, imports map[string]string, document []byte) []byte {
	parse := func(text string) (schema *jsonschema.Schema, err error) {
		err = json.Unmarshal([]byte(text), &schema)
		return schema, err
	}
	load := func(uri *url.URL) (*jsonschema.Schema, error) { return parse(imports[path.Base(uri.Path)]) }
	options := jsonschema.ResolveOptions{BaseURI: "registry:///", Loader: load}
	var value any
	check(json.Unmarshal(document, &value))
	check(must(must(parse(text)).Resolve(&options)).Validate(value))
	return document
}
