// Package kafkago is the driver for segmentio/kafka-go.
package kafkago

import (
	"context"
	"errors"

	"github.com/segmentio/kafka-go"

	"wirebroker/compat/bridge"
)

var Library = bridge.Library{
	Producer: openProducer,
	Consumer: openConsumer,
	Admin:    openAdmin,
	Describe: describe,
}

var ctx = context.Background()

func describe(err error) bridge.Failure {
	if several, found := errors.AsType[kafka.WriteErrors](err); found {
		err = errors.Join(several...)
	}
	code, _ := errors.AsType[kafka.Error](err)
	return bridge.Failure{Code: int(code), Message: err.Error()}
}
