module wirebroker/registry

go 1.26.0

require (
	github.com/google/jsonschema-go v0.4.4
	github.com/twmb/avro v1.11.0
	github.com/twmb/franz-go/pkg/sr v1.9.0
	google.golang.org/protobuf v1.36.12
)
