// Package saramago is the driver for IBM/sarama.
package saramago

import (
	"errors"

	"github.com/IBM/sarama"

	"wirebroker/compat/bridge"
)

var Library = bridge.Library{
	Producer: openProducer,
	Consumer: openConsumer,
	Admin:    openAdmin,
	Describe: describe,
}

// Enough to outlast a broker's restart at the tests' short back-off.
const retries = 1500

func connection(settings bridge.Request) *sarama.Config {
	config := sarama.NewConfig()
	config.Version = sarama.MaxVersion
	config.ClientID = settings.ClientID
	config.Metadata.Full = false
	config.Metadata.Retry.Backoff = settings.Backoff.Duration()
	config.Metadata.Retry.Max = 100
	return config
}

func isolation(request bridge.Request) sarama.IsolationLevel {
	if request.ReadCommitted() {
		return sarama.ReadCommitted
	}
	return sarama.ReadUncommitted
}

func describe(err error) bridge.Failure {
	if several, found := errors.AsType[sarama.ProducerErrors](err); found {
		err = several[0]
	}
	code, _ := errors.AsType[sarama.KError](err)
	return bridge.Failure{Code: int(code), Message: err.Error()}
}

func asError(code sarama.KError) error {
	if code == sarama.ErrNoError {
		return nil
	}
	return code
}
