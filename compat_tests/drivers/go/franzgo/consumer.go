package franzgo

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"wirebroker/compat/bridge"
)

type consumer struct {
	bridge.Events
	client  *kgo.Client
	session *kgo.GroupTransactSession
}

func openConsumer(settings bridge.Request) (any, error) {
	c := &consumer{}
	options := append(connection(settings), kgo.FetchMaxWait(settings.FetchWait.Duration()))
	if settings.ReadCommitted() {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if settings.Group != "" {
		options = append(options, c.membership(settings)...)
	} else {
		start := map[int32]kgo.Offset{settings.Partition: kgo.NewOffset().At(settings.Offset)}
		options = append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{settings.Topic: start}))
	}
	var err error
	if settings.TransactionalID == "" {
		c.client, err = kgo.NewClient(options...)
	} else if c.session, err = kgo.NewGroupTransactSession(
		append(options, kgo.TransactionalID(settings.TransactionalID))...,
	); err == nil {
		c.client = c.session.Client()
	}
	if err != nil {
		return nil, err
	}
	go c.read()
	return c, nil
}

func (c *consumer) membership(settings bridge.Request) []kgo.Opt {
	balancer := kgo.RangeBalancer()
	if settings.Cooperative {
		balancer = kgo.CooperativeStickyBalancer()
	}
	reportTo := func(report func([]int32)) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, moved map[string][]int32) {
			report(append([]int32{}, moved[settings.Topic]...))
		}
	}
	options := []kgo.Opt{
		kgo.Balancers(balancer),
		kgo.ConsumerGroup(settings.Group),
		kgo.ConsumeTopics(settings.Topic),
		kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(settings.Heartbeat.Duration()),
		kgo.OnPartitionsAssigned(reportTo(c.Assigned)),
		kgo.OnPartitionsLost(reportTo(c.Revoked)),
		kgo.OnPartitionsRevoked(reportTo(c.Revoked)),
		kgo.SessionTimeout(settings.SessionTimeout.Duration()),
	}
	if settings.InstanceID != "" {
		options = append(options, kgo.InstanceID(settings.InstanceID))
	}
	return options
}

func (c *consumer) read() {
	for {
		fetches := c.client.PollFetches(ctx)
		if fetches.IsClientClosed() {
			return
		}
		fetches.EachError(func(_ string, _ int32, err error) { c.Failed(describe(err)) })
		for _, fetched := range fetches.Records() {
			record := bridge.Record{
				Partition: fetched.Partition,
				Offset:    fetched.Offset,
				Timestamp: fetched.Timestamp.UnixMilli(),
				Key:       fetched.Key,
				Value:     fetched.Value,
			}
			for _, header := range fetched.Headers {
				record.Headers = append(record.Headers, bridge.Header{Name: header.Key, Value: header.Value})
			}
			c.Received(record)
		}
	}
}

func (c *consumer) Commit(bridge.Request) error { return c.client.CommitUncommittedOffsets(ctx) }

func (c *consumer) Close(bridge.Request) error {
	c.client.Close()
	return nil
}
