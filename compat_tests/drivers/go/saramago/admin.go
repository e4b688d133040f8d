package saramago

import (
	"errors"
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"wirebroker/compat/bridge"
)

type admin struct{ client sarama.ClusterAdmin }

func openAdmin(settings bridge.Request) (any, error) {
	config := connection(settings)
	config.Metadata.Full = true
	client, err := sarama.NewClusterAdmin([]string{settings.Bootstrap}, config)
	return &admin{client}, err
}

func (a *admin) CreateTopic(r bridge.Request) error {
	detail := sarama.TopicDetail{NumPartitions: r.Partitions, ReplicationFactor: -1, ConfigEntries: r.ConfigPointers()}
	return a.client.CreateTopic(r.Topic, &detail, false)
}

func (a *admin) DeleteTopic(r bridge.Request) error { return a.client.DeleteTopic(r.Topic) }

func (a *admin) Topics(bridge.Request) (map[string]int32, error) {
	topics, err := a.client.ListTopics()
	counts := map[string]int32{}
	for name, topic := range topics {
		counts[name] = topic.NumPartitions
	}
	return counts, err
}

func (a *admin) GrowTopic(r bridge.Request) error {
	return a.client.CreatePartitions(r.Topic, r.Partitions, nil, false)
}

func (a *admin) TopicConfigs(r bridge.Request) (map[string]string, error) {
	entries, err := a.client.DescribeConfig(sarama.ConfigResource{Type: sarama.TopicResource, Name: r.Topic})
	values := map[string]string{}
	for _, entry := range entries {
		values[entry.Name] = entry.Value
	}
	return values, err
}

func (a *admin) SetTopicConfigs(r bridge.Request) error {
	changes := map[string]sarama.IncrementalAlterConfigsEntry{}
	for name, value := range r.ConfigPointers() {
		changes[name] = sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationSet, Value: value}
	}
	return a.client.IncrementalAlterConfig(sarama.TopicResource, r.Topic, changes, false)
}

func (a *admin) OffsetAt(r bridge.Request) (int64, error) {
	asked := map[string]map[int32]int64{r.Topic: {r.Partition: r.Timestamp}}
	listed, err := a.client.ListOffsets(asked, &sarama.ListOffsetsOptions{IsolationLevel: isolation(r)})
	if err != nil {
		return 0, err
	}
	found := listed[r.Topic][r.Partition]
	if errors.Is(found.Err, sarama.ErrNoError) {
		return found.Offset, nil
	}
	return found.Offset, found.Err
}

func (a *admin) DeleteRecords(r bridge.Request) error {
	return a.client.DeleteRecords(r.Topic, map[int32]int64{0: r.Offset})
}

func (a *admin) Groups(bridge.Request) ([]string, error) {
	groups, err := a.client.ListConsumerGroups()
	return slices.Collect(maps.Keys(groups)), err
}

func (a *admin) DescribeGroup(r bridge.Request) (*bridge.GroupDescription, error) {
	groups, err := a.client.DescribeConsumerGroups([]string{r.Group})
	if err != nil {
		return nil, err
	}
	described := &bridge.GroupDescription{State: groups[0].State}
	for _, member := range groups[0].Members {
		described.ClientIDs = append(described.ClientIDs, member.ClientId)
	}
	return described, asError(groups[0].Err)
}

func (a *admin) DeleteGroup(r bridge.Request) error { return a.client.DeleteConsumerGroup(r.Group) }

func (a *admin) GroupOffsets(r bridge.Request) (map[int32]int64, error) {
	found, err := a.client.ListConsumerGroupOffsets(r.Group, nil)
	if err != nil {
		return nil, err
	}
	blocks := found.Blocks
	if len(found.Groups) > 0 {
		blocks = found.Groups[0].Blocks
	}
	offsets := map[int32]int64{}
	for partition, block := range blocks[r.Topic] {
		offsets[partition] = block.Offset
	}
	return offsets, nil
}

func (a *admin) DeleteGroupOffset(r bridge.Request) error {
	return a.client.DeleteConsumerGroupOffset(r.Group, r.Topic, r.Partition)
}

func (a *admin) Close(bridge.Request) error { return a.client.Close() }
