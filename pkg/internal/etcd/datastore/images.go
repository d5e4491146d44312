package datastore

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Images lie outside the registry, as blobs do.
const (
	imagePrefix = "/nodeinit-images/"
	imageFormat = 1
)

func imageKey(record wire.ImageRecord) string {
	if record.Imported {
		return imagePrefix + "imported/" + record.Name
	}
	return imagePrefix + "pulled/" + record.Name
}

// Images returns every record. A name may have one as an import, and another as its registry had it.
func (c *Client) Images(ctx context.Context) (records []wire.ImageRecord, _ error) {
	found, err := c.get(ctx, imagePrefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	for _, kv := range found.Kvs {
		record, err := state.Decode[wire.ImageRecord](imageFormat, kv.Value)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// PutImage stores a record.
func (c *Client) PutImage(ctx context.Context, record wire.ImageRecord) error {
	value, err := state.Encode(imageFormat, record)
	if err != nil {
		return err
	}
	return c.do(ctx, clientv3.OpPut(imageKey(record), string(value)))
}

// DeleteImage forgets a record.
func (c *Client) DeleteImage(ctx context.Context, record wire.ImageRecord) error {
	return c.do(ctx, clientv3.OpDelete(imageKey(record)))
}
