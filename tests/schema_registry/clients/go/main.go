// The driver for franz-go's sr package: one line of JSON in, one line of JSON out.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"

	"github.com/twmb/franz-go/pkg/sr"
)

type record struct {
	Payload []byte `json:"payload"`
	Header  []byte `json:"header"`
}

type request struct {
	record
	Op, URL, Topic, Schema, Message, Method string
	Type                                    sr.SchemaType
	Imports                                 map[string]string
	Value                                   json.RawMessage
	InHeader                                bool `json:"in_header"`
	Arguments                               []json.RawMessage
}

var (
	ctx        = context.Background()
	operations = map[string]func(*sr.Client, request) any{"write": write, "read": read, "call": call}
)

// check ends the request with an error reply.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// call runs a method of the client by name. The last of its results, if an error, is the reply.
func call(client *sr.Client, req request) any {
	method := reflect.ValueOf(client).MethodByName(req.Method)
	arguments := []reflect.Value{reflect.ValueOf(sr.WithParams(ctx, sr.Verbose))}
	for i, given := range req.Arguments {
		argument := reflect.New(method.Type().In(i + 1))
		check(json.Unmarshal(given, argument.Interface()))
		arguments = append(arguments, argument.Elem())
	}
	invoke := method.Call
	if method.Type().IsVariadic() {
		invoke = method.CallSlice
	}
	results := invoke(arguments)
	err, _ := results[len(results)-1].Interface().(error)
	check(err)
	// The calls about config and mode have an error for each subject instead.
	switch each := results[0].Interface().(type) {
	case []sr.CompatibilityResult:
		check(each[0].Err)
		return each[0].Level
	case []sr.ModeResult:
		check(each[0].Err)
		return each[0].Mode
	}
	return results[0].Interface()
}

func perform(req request) (reply map[string]any) {
	defer func() {
		if cause := recover(); cause != nil {
			failure := map[string]any{"message": fmt.Sprint(cause)}
			err, _ := cause.(error)
			if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
				failure["code"] = refusal.ErrorCode
			}
			reply = map[string]any{"error": failure}
		}
	}()
	return map[string]any{"result": operations[req.Op](must(sr.NewClient(sr.URLs(req.URL))), req)}
}

func main() {
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for requests.More() {
		var req request
		check(requests.Decode(&req))
		check(replies.Encode(perform(req)))
	}
}
