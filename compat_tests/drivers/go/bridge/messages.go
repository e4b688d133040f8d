// Package bridge holds what the Go drivers share: the messages and the loop that answers them.
package bridge

import "time"

// The times that stand for a log's ends.
const (
	Earliest = -2
	Latest   = -1
)

// Request has the fields of every operation; each reads the ones it needs.
type Request struct {
	Handle int
	Op     string
	Kind   string

	Bootstrap          string
	ClientID           string `json:"client_id"`
	Backoff            Millis `json:"backoff_ms"`
	Acks               int16
	Compression        string
	Idempotent         bool
	TransactionalID    string `json:"transactional_id"`
	TransactionTimeout Millis `json:"transaction_timeout_ms"`
	Consumer           int
	Group              string
	InstanceID         string `json:"instance_id"`
	Cooperative        bool
	Isolation          string
	FetchWait          Millis `json:"fetch_wait_ms"`
	Heartbeat          Millis `json:"heartbeat_ms"`
	SessionTimeout     Millis `json:"session_timeout_ms"`

	Topic      string
	Partition  int32
	Partitions int32
	Offset     int64
	Timestamp  int64
	Configs    map[string]string
	Records    []Record
}

func (r Request) ReadCommitted() bool { return r.Isolation == "read_committed" }

// ConfigPointers gives Configs in the shape that most libraries take.
func (r Request) ConfigPointers() map[string]*string {
	pointers := map[string]*string{}
	for name, value := range r.Configs {
		pointers[name] = &value
	}
	return pointers
}

type Millis int64

func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

type Record struct {
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       []byte   `json:"key"`
	Value     []byte   `json:"value"`
	Headers   []Header `json:"headers"`
}

type Header struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

type GroupDescription struct {
	State     string   `json:"state"`
	ClientIDs []string `json:"client_ids"`
}
