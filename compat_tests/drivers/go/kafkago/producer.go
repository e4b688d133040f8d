package kafkago

import (
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"wirebroker/compat/bridge"
)

type producer struct {
	transport *kafka.Transport
	writer    *kafka.Writer
}

// Rides on a message: the partition that it must go to, and where to note its offset.
type routing struct {
	partition int
	offset    *int64
}

func openProducer(settings bridge.Request, _ any) (any, error) {
	transport := &kafka.Transport{ClientID: settings.ClientID}
	writer := &kafka.Writer{
		Addr:                   kafka.TCP(settings.Bootstrap),
		AllowAutoTopicCreation: true,
		Balancer: kafka.BalancerFunc(func(message kafka.Message, _ ...int) int {
			return message.WriterData.(routing).partition
		}),
		BatchTimeout: 5 * time.Millisecond,
		Completion: func(messages []kafka.Message, _ error) {
			for _, message := range messages {
				*message.WriterData.(routing).offset = message.Offset
			}
		},
		MaxAttempts:     150,
		RequiredAcks:    kafka.RequiredAcks(settings.Acks),
		Transport:       transport,
		WriteBackoffMax: 10 * settings.Backoff.Duration(),
		WriteBackoffMin: settings.Backoff.Duration(),
	}
	return &producer{transport, writer}, writer.Compression.UnmarshalText([]byte(settings.Compression))
}

func (p *producer) Send(request bridge.Request) ([]int64, error) {
	offsets := make([]int64, len(request.Records))
	var messages []kafka.Message
	for index, given := range request.Records {
		message := kafka.Message{
			Topic:      request.Topic,
			Time:       time.UnixMilli(given.Timestamp),
			Key:        given.Key,
			Value:      given.Value,
			WriterData: routing{int(given.Partition), &offsets[index]},
		}
		for _, header := range given.Headers {
			message.Headers = append(message.Headers, kafka.Header{Key: header.Name, Value: header.Value})
		}
		messages = append(messages, message)
	}
	for {
		// The writer leaves it to its caller to ask again for a topic that is being created.
		err := p.writer.WriteMessages(ctx, messages...)
		if !errors.Is(err, kafka.UnknownTopicOrPartition) {
			return offsets, err
		}
		time.Sleep(p.writer.WriteBackoffMin)
	}
}

func (p *producer) Close(bridge.Request) error {
	defer p.transport.CloseIdleConnections()
	return p.writer.Close()
}
