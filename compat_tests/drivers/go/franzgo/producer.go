package franzgo

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"wirebroker/compat/bridge"
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var acks = map[int16]kgo.Acks{0: kgo.NoAck(), 1: kgo.LeaderAck(), -1: kgo.AllISRAcks()}

type producer struct{ client *kgo.Client }

func openProducer(settings bridge.Request, paired any) (any, error) {
	if member, isPaired := paired.(*consumer); isPaired {
		return &sessionProducer{producer{member.client}, member.session}, nil
	}
	options := append(connection(settings),
		kgo.AllowAutoTopicCreation(),
		kgo.ProducerBatchCompression(codecs[settings.Compression]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(acks[settings.Acks]),
		kgo.UnknownTopicRetries(100),
	)
	if !settings.Idempotent {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	if settings.TransactionalID != "" {
		options = append(options,
			kgo.TransactionalID(settings.TransactionalID),
			kgo.TransactionTimeout(settings.TransactionTimeout.Duration()),
		)
	}
	client, err := kgo.NewClient(options...)
	return &producer{client}, err
}

func (p *producer) Send(request bridge.Request) ([]int64, error) {
	var records []*kgo.Record
	for _, given := range request.Records {
		record := &kgo.Record{
			Topic:     request.Topic,
			Partition: given.Partition,
			Timestamp: time.UnixMilli(given.Timestamp),
			Key:       given.Key,
			Value:     given.Value,
		}
		for _, header := range given.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: header.Name, Value: header.Value})
		}
		records = append(records, record)
	}
	err := p.client.ProduceSync(ctx, records...).FirstErr()
	var offsets []int64
	for _, record := range records {
		offsets = append(offsets, record.Offset)
	}
	return offsets, err
}

func (p *producer) Begin(bridge.Request) error  { return p.client.BeginTransaction() }
func (p *producer) Commit(bridge.Request) error { return p.client.EndTransaction(ctx, kgo.TryCommit) }
func (p *producer) Abort(bridge.Request) error  { return p.client.EndTransaction(ctx, kgo.TryAbort) }

func (p *producer) Close(bridge.Request) error {
	p.client.Close()
	return nil
}

// In franz-go, a transaction carries offsets only when one client both consumes and produces.
type sessionProducer struct {
	producer
	session *kgo.GroupTransactSession
}

func (p *sessionProducer) Begin(bridge.Request) error { return p.session.Begin() }

// SendOffset has nothing to do: the session sends its own offsets as it commits.
func (p *sessionProducer) SendOffset(bridge.Request) error { return nil }

func (p *sessionProducer) Commit(bridge.Request) error {
	committed, err := p.session.End(ctx, kgo.TryCommit)
	if err == nil && !committed {
		return errors.New("the session aborted instead of committing")
	}
	return err
}

func (p *sessionProducer) Abort(bridge.Request) error {
	_, err := p.session.End(ctx, kgo.TryAbort)
	return err
}

// Close leaves the client to the consumer, which owns it.
func (p *sessionProducer) Close(bridge.Request) error { return nil }
