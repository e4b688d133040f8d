package bridge

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
)

// Failure is an error, with Kafka's code if the library gave one.
type Failure struct {
	Code    int    `json:"code,omitempty"`
	Message string `json:"message"`
}

// Library opens a client library's objects. Operation "grow_topic" is their method GrowTopic,
// which takes the Request and returns an error, after a result if it has one.
type Library struct {
	Producer func(settings Request, consumer any) (any, error)
	Consumer func(settings Request) (any, error)
	Admin    func(settings Request) (any, error)
	Describe func(error) Failure
}

// Serve answers requests until the input closes.
func (l Library) Serve(input io.Reader, output io.Writer) error {
	requests, replies := json.NewDecoder(input), json.NewEncoder(output)
	handles := map[int]any{}
	for requests.More() {
		var request Request
		if err := requests.Decode(&request); err != nil {
			return err
		}
		reply := map[string]any{}
		var err error
		if request.Op == "open" {
			handles[request.Handle], err = l.open(request, handles[request.Consumer])
		} else {
			reply["result"], err = call(handles[request.Handle], request)
		}
		if err != nil {
			reply["error"] = l.Describe(err)
		}
		if err := replies.Encode(reply); err != nil {
			return err
		}
	}
	return nil
}

func (l Library) open(settings Request, consumer any) (any, error) {
	switch settings.Kind {
	case "producer":
		return l.Producer(settings, consumer)
	case "consumer":
		return l.Consumer(settings)
	case "admin":
		return l.Admin(settings)
	}
	return nil, fmt.Errorf("unknown kind %q", settings.Kind)
}

func call(target any, request Request) (result any, err error) {
	name := ""
	for word := range strings.SplitSeq(request.Op, "_") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	method := reflect.ValueOf(target).MethodByName(name)
	if !method.IsValid() {
		return nil, fmt.Errorf("%T has no method %s", target, name)
	}
	returned := method.Call([]reflect.Value{reflect.ValueOf(request)})
	if len(returned) == 2 {
		result = returned[0].Interface()
	}
	err, _ = returned[len(returned)-1].Interface().(error)
	return result, err
}
