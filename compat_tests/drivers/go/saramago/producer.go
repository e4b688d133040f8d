package saramago

import (
	"time"

	"github.com/IBM/sarama"

	"wirebroker/compat/bridge"
)

type producer struct {
	client sarama.SyncProducer
	member *member
}

func openProducer(settings bridge.Request, paired any) (any, error) {
	config := connection(settings)
	if err := config.Producer.Compression.UnmarshalText([]byte(settings.Compression)); err != nil {
		return nil, err
	}
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent = settings.Idempotent
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.RequiredAcks(settings.Acks)
	config.Producer.Retry.Backoff = 10 * settings.Backoff.Duration()
	config.Producer.Retry.Max = retries / 10
	config.Producer.Return.Successes = true
	config.Producer.Transaction.ID = settings.TransactionalID
	config.Producer.Transaction.Retry.Backoff = settings.Backoff.Duration()
	config.Producer.Transaction.Retry.Max = retries
	config.Producer.Transaction.Timeout = settings.TransactionTimeout.Duration()
	client, err := sarama.NewSyncProducer([]string{settings.Bootstrap}, config)
	pairedMember, _ := paired.(*member)
	return &producer{client, pairedMember}, err
}

func (p *producer) Send(request bridge.Request) ([]int64, error) {
	var messages []*sarama.ProducerMessage
	for _, given := range request.Records {
		message := &sarama.ProducerMessage{
			Topic:     request.Topic,
			Partition: given.Partition,
			Timestamp: time.UnixMilli(given.Timestamp),
			Key:       sarama.ByteEncoder(given.Key),
			Value:     sarama.ByteEncoder(given.Value),
		}
		for _, header := range given.Headers {
			message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(header.Name), Value: header.Value})
		}
		messages = append(messages, message)
	}
	err := p.client.SendMessages(messages)
	var offsets []int64
	for _, message := range messages {
		offsets = append(offsets, message.Offset)
	}
	return offsets, err
}

func (p *producer) SendOffset(request bridge.Request) error {
	offsets := map[string][]*sarama.PartitionOffsetMetadata{request.Topic: {{Offset: request.Offset, LeaderEpoch: -1}}}
	return p.client.AddOffsetsToTxnWithGroupMetadata(offsets, p.member.metadata())
}

func (p *producer) Begin(bridge.Request) error  { return p.client.BeginTxn() }
func (p *producer) Commit(bridge.Request) error { return p.client.CommitTxn() }
func (p *producer) Abort(bridge.Request) error  { return p.client.AbortTxn() }
func (p *producer) Close(bridge.Request) error  { return p.client.Close() }
