package bridge

import "sync"

// Events is what has happened to a consumer since the test last asked.
type Events struct {
	mutex   sync.Mutex
	pending []map[string]any
}

func (e *Events) Received(record Record)      { e.add("record", record) }
func (e *Events) Assigned(partitions []int32) { e.add("assigned", partitions) }
func (e *Events) Revoked(partitions []int32)  { e.add("revoked", partitions) }
func (e *Events) Failed(failure Failure)      { e.add("error", failure) }

func (e *Events) Poll(Request) ([]map[string]any, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	drained := e.pending
	e.pending = nil
	return drained, nil
}

func (e *Events) add(kind string, detail any) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.pending = append(e.pending, map[string]any{kind: detail})
}
