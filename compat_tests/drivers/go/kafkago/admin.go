package kafkago

import (
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"wirebroker/compat/bridge"
)

type admin struct {
	transport *kafka.Transport
	client    *kafka.Client
}

func openAdmin(settings bridge.Request) (any, error) {
	transport := &kafka.Transport{ClientID: settings.ClientID}
	return &admin{transport, &kafka.Client{Addr: kafka.TCP(settings.Bootstrap), Transport: transport}}, nil
}

func (a *admin) CreateTopic(r bridge.Request) error {
	topic := kafka.TopicConfig{Topic: r.Topic, NumPartitions: int(r.Partitions), ReplicationFactor: -1}
	for name, value := range r.Configs {
		topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: value})
	}
	reply, err := a.client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
	if err != nil {
		return err
	}
	return reply.Errors[r.Topic]
}

func (a *admin) DeleteTopic(r bridge.Request) error {
	reply, err := a.client.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: []string{r.Topic}})
	if err != nil {
		return err
	}
	return reply.Errors[r.Topic]
}

func (a *admin) Topics(bridge.Request) (map[string]int, error) {
	// A transport answers Metadata from its cache, so only a new one is up to date.
	fresh := &kafka.Transport{}
	defer fresh.CloseIdleConnections()
	reply, err := (&kafka.Client{Addr: a.client.Addr, Transport: fresh}).Metadata(ctx, &kafka.MetadataRequest{})
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, topic := range reply.Topics {
		counts[topic.Name] = len(topic.Partitions)
	}
	return counts, nil
}

func (a *admin) GrowTopic(r bridge.Request) error {
	reply, err := a.client.CreatePartitions(ctx, &kafka.CreatePartitionsRequest{
		Topics: []kafka.TopicPartitionsConfig{{Name: r.Topic, Count: r.Partitions}},
	})
	if err != nil {
		return err
	}
	return reply.Errors[r.Topic]
}

func (a *admin) TopicConfigs(r bridge.Request) (map[string]string, error) {
	reply, err := a.client.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{
		Resources: []kafka.DescribeConfigRequestResource{{ResourceType: kafka.ResourceTypeTopic, ResourceName: r.Topic}},
	})
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, entry := range reply.Resources[0].ConfigEntries {
		values[entry.ConfigName] = entry.ConfigValue
	}
	return values, reply.Resources[0].Error
}

func (a *admin) SetTopicConfigs(r bridge.Request) error {
	resource := kafka.IncrementalAlterConfigsRequestResource{ResourceType: kafka.ResourceTypeTopic, ResourceName: r.Topic}
	for name, value := range r.Configs {
		resource.Configs = append(resource.Configs, kafka.IncrementalAlterConfigsRequestConfig{Name: name, Value: value})
	}
	reply, err := a.client.IncrementalAlterConfigs(ctx, &kafka.IncrementalAlterConfigsRequest{
		Resources: []kafka.IncrementalAlterConfigsRequestResource{resource},
	})
	if err != nil {
		return err
	}
	return reply.Resources[0].Error
}

func (a *admin) OffsetAt(r bridge.Request) (int64, error) {
	leader, err := kafka.DialLeader(ctx, "tcp", a.client.Addr.String(), r.Topic, int(r.Partition))
	if err != nil {
		return 0, err
	}
	defer leader.Close()
	switch r.Timestamp {
	case bridge.Earliest:
		return leader.ReadFirstOffset()
	case bridge.Latest:
		return leader.ReadLastOffset()
	}
	return leader.ReadOffset(time.UnixMilli(r.Timestamp))
}

func (a *admin) Groups(bridge.Request) ([]string, error) {
	reply, err := a.client.ListGroups(ctx, &kafka.ListGroupsRequest{})
	if err != nil {
		return nil, err
	}
	var groups []string
	for _, group := range reply.Groups {
		groups = append(groups, group.GroupID)
	}
	return groups, reply.Error
}

func (a *admin) DescribeGroup(r bridge.Request) (*bridge.GroupDescription, error) {
	reply, err := a.client.DescribeGroups(ctx, &kafka.DescribeGroupsRequest{GroupIDs: []string{r.Group}})
	if err != nil {
		return nil, err
	}
	described := &bridge.GroupDescription{State: reply.Groups[0].GroupState}
	for _, member := range reply.Groups[0].Members {
		described.ClientIDs = append(described.ClientIDs, member.ClientID)
	}
	return described, reply.Groups[0].Error
}

func (a *admin) DeleteGroup(r bridge.Request) error {
	reply, err := a.client.DeleteGroups(ctx, &kafka.DeleteGroupsRequest{GroupIDs: []string{r.Group}})
	if err != nil {
		return err
	}
	return reply.Errors[r.Group]
}

func (a *admin) GroupOffsets(r bridge.Request) (map[int]int64, error) {
	reply, err := a.client.OffsetFetch(ctx, &kafka.OffsetFetchRequest{GroupID: r.Group})
	if err != nil {
		return nil, err
	}
	offsets := map[int]int64{}
	for _, found := range reply.Topics[r.Topic] {
		offsets[found.Partition] = found.CommittedOffset
	}
	return offsets, reply.Error
}

func (a *admin) DeleteGroupOffset(r bridge.Request) error {
	reply, err := a.client.OffsetDelete(ctx, &kafka.OffsetDeleteRequest{
		GroupID: r.Group,
		Topics:  map[string][]int{r.Topic: {int(r.Partition)}},
	})
	if err != nil {
		return err
	}
	for _, outcome := range reply.Topics[r.Topic] {
		err = errors.Join(err, outcome.Error)
	}
	return errors.Join(reply.Error, err)
}

func (a *admin) Close(bridge.Request) error {
	a.transport.CloseIdleConnections()
	return nil
}
