package kafkago

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"wirebroker/compat/bridge"
)

type consumer struct {
	bridge.Events
	settings bridge.Request
	stop     func() error

	mutex      sync.Mutex
	generation *kafka.Generation
	positions  map[int]int64
}

func openConsumer(settings bridge.Request) (any, error) {
	c := &consumer{settings: settings, positions: map[int]int64{}}
	if settings.Group == "" {
		reading, cancel := context.WithCancel(ctx)
		c.stop = func() error { cancel(); return nil }
		go c.read(reading, int(settings.Partition), settings.Offset)
		return c, nil
	}
	// A Reader can join a group by itself, but does not tell which partitions it was given.
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		Brokers:           []string{settings.Bootstrap},
		Dialer:            &kafka.Dialer{ClientID: settings.ClientID},
		HeartbeatInterval: settings.Heartbeat.Duration(),
		ID:                settings.Group,
		JoinGroupBackoff:  settings.Backoff.Duration(),
		SessionTimeout:    settings.SessionTimeout.Duration(),
		Topics:            []string{settings.Topic},
		// After a broker restart it joins as a new member, and waits this long for its old self.
		RebalanceTimeout: 4 * time.Second,
	})
	if err != nil {
		return nil, err
	}
	c.stop = group.Close
	go c.follow(group)
	return c, nil
}

func (c *consumer) follow(group *kafka.ConsumerGroup) {
	for {
		generation, err := group.Next(ctx)
		if errors.Is(err, kafka.ErrGroupClosed) {
			return
		}
		if err != nil {
			c.Failed(describe(err))
			continue
		}
		c.mutex.Lock()
		c.generation, c.positions = generation, map[int]int64{}
		c.mutex.Unlock()
		for _, assignment := range generation.Assignments[c.settings.Topic] {
			generation.Start(func(reading context.Context) {
				c.Assigned([]int32{int32(assignment.ID)})
				defer c.Revoked([]int32{int32(assignment.ID)})
				c.read(reading, assignment.ID, assignment.Offset)
			})
		}
	}
}

func (c *consumer) read(reading context.Context, partition int, offset int64) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers:        []string{c.settings.Bootstrap},
		MaxWait:        c.settings.FetchWait.Duration(),
		Partition:      partition,
		ReadBackoffMax: 10 * c.settings.Backoff.Duration(),
		ReadBackoffMin: c.settings.Backoff.Duration(),
		Topic:          c.settings.Topic,
	})
	defer reader.Close()
	if err := reader.SetOffset(offset); err != nil {
		c.Failed(describe(err))
		return
	}
	for {
		message, err := reader.FetchMessage(reading)
		switch {
		case reading.Err() != nil:
			return
		case err != nil:
			c.Failed(describe(err))
		default:
			c.deliver(message)
		}
	}
}

func (c *consumer) deliver(message kafka.Message) {
	c.mutex.Lock()
	c.positions[message.Partition] = message.Offset + 1
	c.mutex.Unlock()
	record := bridge.Record{
		Partition: int32(message.Partition),
		Offset:    message.Offset,
		Timestamp: message.Time.UnixMilli(),
		Key:       message.Key,
		Value:     message.Value,
	}
	for _, header := range message.Headers {
		record.Headers = append(record.Headers, bridge.Header{Name: header.Key, Value: header.Value})
	}
	c.Received(record)
}

func (c *consumer) Commit(bridge.Request) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.generation.CommitOffsets(map[string]map[int]int64{c.settings.Topic: c.positions})
}

func (c *consumer) Close(bridge.Request) error { return c.stop() }
