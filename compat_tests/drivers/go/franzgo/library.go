// Package franzgo is the driver for twmb/franz-go.
package franzgo

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"wirebroker/compat/bridge"
)

var Library = bridge.Library{
	Producer: openProducer,
	Consumer: openConsumer,
	Admin:    openAdmin,
	Describe: describe,
}

var ctx = context.Background()

func connection(settings bridge.Request) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(settings.Bootstrap),
		kgo.ClientID(settings.ClientID),
		kgo.MetadataMinAge(settings.Backoff.Duration()),
		kgo.RequestRetries(1000),
		kgo.RetryBackoffFn(func(tries int) time.Duration {
			return time.Duration(min(tries, 10)) * settings.Backoff.Duration()
		}),
	}
}

func describe(err error) bridge.Failure {
	failure := bridge.Failure{Message: err.Error()}
	if refusal, found := errors.AsType[*kerr.Error](err); found {
		failure.Code = int(refusal.Code)
	}
	return failure
}
