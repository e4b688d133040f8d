package franzgo

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"wirebroker/compat/bridge"
)

type admin struct{ client *kadm.Client }

func openAdmin(settings bridge.Request) (any, error) {
	client, err := kgo.NewClient(connection(settings)...)
	return &admin{kadm.NewClient(client)}, err
}

func (a *admin) CreateTopic(r bridge.Request) error {
	_, err := a.client.CreateTopic(ctx, r.Partitions, -1, r.ConfigPointers(), r.Topic)
	return err
}

func (a *admin) DeleteTopic(r bridge.Request) error {
	_, err := a.client.DeleteTopic(ctx, r.Topic)
	return err
}

func (a *admin) Topics(bridge.Request) (map[string]int, error) {
	topics, err := a.client.ListTopics(ctx)
	counts := map[string]int{}
	for name, topic := range topics {
		counts[name] = len(topic.Partitions)
	}
	return counts, err
}

func (a *admin) GrowTopic(r bridge.Request) error {
	outcomes, err := a.client.UpdatePartitions(ctx, int(r.Partitions), r.Topic)
	return errors.Join(err, outcomes.Error())
}

func (a *admin) TopicConfigs(r bridge.Request) (map[string]*string, error) {
	resources, err := a.client.DescribeTopicConfigs(ctx, r.Topic)
	if err != nil {
		return nil, err
	}
	values := map[string]*string{}
	for _, config := range resources[0].Configs {
		values[config.Key] = config.Value
	}
	return values, resources[0].Err
}

func (a *admin) SetTopicConfigs(r bridge.Request) error {
	var changes []kadm.AlterConfig
	for name, value := range r.ConfigPointers() {
		changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: name, Value: value})
	}
	outcomes, err := a.client.AlterTopicConfigs(ctx, changes, r.Topic)
	if err != nil {
		return err
	}
	return outcomes[0].Err
}

func (a *admin) OffsetAt(r bridge.Request) (int64, error) {
	var listed kadm.ListedOffsets
	var err error
	switch {
	case r.Timestamp == bridge.Earliest:
		listed, err = a.client.ListStartOffsets(ctx, r.Topic)
	case r.Timestamp == bridge.Latest && r.ReadCommitted():
		listed, err = a.client.ListCommittedOffsets(ctx, r.Topic)
	case r.Timestamp == bridge.Latest:
		listed, err = a.client.ListEndOffsets(ctx, r.Topic)
	default:
		listed, err = a.client.ListOffsetsAfterMilli(ctx, r.Timestamp, r.Topic)
	}
	return listed[r.Topic][r.Partition].Offset, errors.Join(err, listed.Error())
}

func (a *admin) DeleteRecords(r bridge.Request) error {
	var before kadm.Offsets
	before.AddOffset(r.Topic, 0, r.Offset, -1)
	outcomes, err := a.client.DeleteRecords(ctx, before)
	return errors.Join(err, outcomes.Error())
}

func (a *admin) Groups(bridge.Request) ([]string, error) {
	groups, err := a.client.ListGroups(ctx)
	return groups.Groups(), err
}

func (a *admin) DescribeGroup(r bridge.Request) (bridge.GroupDescription, error) {
	groups, err := a.client.DescribeGroups(ctx, r.Group)
	described := bridge.GroupDescription{State: groups[r.Group].State}
	for _, member := range groups[r.Group].Members {
		described.ClientIDs = append(described.ClientIDs, member.ClientID)
	}
	return described, errors.Join(err, groups.Error())
}

func (a *admin) DeleteGroup(r bridge.Request) error {
	outcomes, err := a.client.DeleteGroups(ctx, r.Group)
	return errors.Join(err, outcomes.Error())
}

func (a *admin) GroupOffsets(r bridge.Request) (map[int32]int64, error) {
	found, err := a.client.FetchOffsets(ctx, r.Group)
	offsets := map[int32]int64{}
	for partition, committed := range found[r.Topic] {
		offsets[partition] = committed.At
	}
	return offsets, errors.Join(err, found.Error())
}

func (a *admin) DeleteGroupOffset(r bridge.Request) error {
	outcomes, err := a.client.DeleteOffsets(ctx, r.Group, kadm.TopicsSet{r.Topic: {r.Partition: {}}})
	return errors.Join(err, outcomes[r.Topic][r.Partition])
}

func (a *admin) Close(bridge.Request) error {
	a.client.Close()
	return nil
}
