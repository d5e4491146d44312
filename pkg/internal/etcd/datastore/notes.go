package datastore

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Notes lie outside the registry, so that a change of one wakes nobody.
const notePrefix = "/nodeinit-notes/"

// Note returns what an add-on has stored under a name, and its revision. That is zero if there is nothing.
func (c *Client) Note(ctx context.Context, name string) (value []byte, revision int64, _ error) {
	found, err := c.get(ctx, notePrefix+name)
	if err != nil || len(found.Kvs) == 0 {
		return nil, 0, err
	}
	return found.Kvs[0].Value, found.Kvs[0].ModRevision, nil
}

// PutNote replaces the note that has a revision, and returns the next. It fails with ErrChanged if somebody else was first.
func (c *Client) PutNote(ctx context.Context, name string, value []byte, revision int64) (int64, error) {
	key := notePrefix + name
	done, err := call(ctx, c, loopback, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.TxnResponse, error) {
		return etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", revision)).Then(clientv3.OpPut(key, string(value))).Commit()
	})
	switch {
	case err != nil:
		return 0, err
	case !done.Succeeded:
		return 0, ErrChanged
	}
	return done.Header.Revision, nil
}
