package datastore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Blobs lie outside the registry, which is read whole at each change.
const (
	blobPrefix = "/nodeinit-blobs/"
	// chunkSize is well within what etcd takes in one request.
	chunkSize = 512 << 10
)

func chunkKey(name string, index int) string {
	return fmt.Sprintf("%s%s/%04d", blobPrefix, name, index)
}

// PutBlob stores data of any size under a name, unless that is there already. A name must always stand for the same content.
func (c *Client) PutBlob(ctx context.Context, name string, data []byte) error {
	if first, err := c.get(ctx, chunkKey(name, 0), clientv3.WithKeysOnly()); err != nil || len(first.Kvs) > 0 {
		return err
	}
	// The first chunk goes last, and so says that the rest is there.
	for i, chunk := range slices.Backward(slices.Collect(slices.Chunk(data, chunkSize))) {
		if err := c.do(ctx, clientv3.OpPut(chunkKey(name, i), string(chunk))); err != nil {
			return err
		}
	}
	return nil
}

// Blob returns what PutBlob has stored.
func (c *Client) Blob(ctx context.Context, name string) (data []byte, _ error) {
	found, err := c.get(ctx, blobPrefix+name+"/", clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	if len(found.Kvs) == 0 {
		return nil, fmt.Errorf("etcd lacks the value %s", name)
	}
	for _, kv := range found.Kvs {
		data = append(data, kv.Value...)
	}
	return data, nil
}

// KeepBlobs deletes all others.
func (c *Client) KeepBlobs(ctx context.Context, keep func(name string) bool) error {
	found, err := c.get(ctx, blobPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return err
	}
	for _, kv := range found.Kvs {
		if name, _, _ := strings.Cut(strings.TrimPrefix(string(kv.Key), blobPrefix), "/"); !keep(name) {
			if err := c.do(ctx, clientv3.OpDelete(blobPrefix+name+"/", clientv3.WithPrefix())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Client) do(ctx context.Context, op clientv3.Op) error {
	_, err := call(ctx, c, loopback, func(ctx context.Context, etcd *clientv3.Client) (clientv3.OpResponse, error) { return etcd.Do(ctx, op) })
	return err
}
