package saramago

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"wirebroker/compat/bridge"
)

func openConsumer(settings bridge.Request) (any, error) {
	config := connection(settings)
	config.Consumer.IsolationLevel = isolation(settings)
	config.Consumer.MaxWaitTime = settings.FetchWait.Duration()
	config.Consumer.Retry.Backoff = settings.Backoff.Duration()
	if settings.Group != "" {
		return join(settings, config)
	}
	client, err := sarama.NewConsumer([]string{settings.Bootstrap}, config)
	if err != nil {
		return nil, err
	}
	partition, err := client.ConsumePartition(settings.Topic, settings.Partition, settings.Offset)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	r := &reader{client: client, partition: partition}
	go func() {
		for message := range partition.Messages() {
			r.Received(toRecord(message))
		}
	}()
	return r, nil
}

// A reader of one partition, in no group.
type reader struct {
	bridge.Events
	client    sarama.Consumer
	partition sarama.PartitionConsumer
}

func (r *reader) Close(bridge.Request) error {
	return errors.Join(r.partition.Close(), r.client.Close())
}

type member struct {
	bridge.Events
	groupID string
	group   sarama.ConsumerGroup
	session atomic.Pointer[sarama.ConsumerGroupSession]
}

func join(settings bridge.Request, config *sarama.Config) (*member, error) {
	strategy := sarama.NewBalanceStrategyRange()
	if settings.Cooperative {
		strategy = sarama.NewBalanceStrategyCooperativeSticky()
	}
	config.Consumer.Group.Heartbeat.Interval = settings.Heartbeat.Duration()
	config.Consumer.Group.InstanceId = settings.InstanceID
	config.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{strategy}
	config.Consumer.Group.Rebalance.Retry.Backoff = settings.Backoff.Duration()
	config.Consumer.Group.Session.Timeout = settings.SessionTimeout.Duration()
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Return.Errors = true
	group, err := sarama.NewConsumerGroup([]string{settings.Bootstrap}, settings.Group, config)
	if err != nil {
		return nil, err
	}
	m := &member{groupID: settings.Group, group: group}
	go func() {
		for err := range group.Errors() {
			m.Failed(describe(err))
		}
	}()
	go m.consume(settings)
	return m, nil
}

func (m *member) consume(settings bridge.Request) {
	for {
		err := m.group.Consume(context.Background(), []string{settings.Topic}, m)
		if errors.Is(err, sarama.ErrClosedConsumerGroup) {
			return
		}
		if err != nil {
			m.Failed(describe(err))
			time.Sleep(settings.Backoff.Duration())
		}
	}
}

func (m *member) Setup(session sarama.ConsumerGroupSession) error {
	m.session.Store(&session)
	return nil
}

func (m *member) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m *member) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	m.Assigned([]int32{claim.Partition()})
	defer m.Revoked([]int32{claim.Partition()})
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		m.Received(toRecord(message))
	}
	return nil
}

func (m *member) metadata() *sarama.ConsumerGroupMetadata {
	return sarama.NewConsumerGroupMetadataFromSession(*m.session.Load(), m.groupID, nil)
}

// Commit cannot fail here: sarama reports a refused commit among the group's errors.
func (m *member) Commit(bridge.Request) error {
	(*m.session.Load()).Commit()
	return nil
}

func (m *member) Close(bridge.Request) error { return m.group.Close() }

func toRecord(message *sarama.ConsumerMessage) bridge.Record {
	record := bridge.Record{
		Partition: message.Partition,
		Offset:    message.Offset,
		Timestamp: message.Timestamp.UnixMilli(),
		Key:       message.Key,
		Value:     message.Value,
	}
	for _, header := range message.Headers {
		record.Headers = append(record.Headers, bridge.Header{Name: string(header.Key), Value: header.Value})
	}
	return record
}
