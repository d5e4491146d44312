package datastore

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
)

// etcd syncs each write to its log before it acknowledges it, and a restart replays the log.
// Flushing the database as well costs many times the bytes, and an idle cluster writes
// only heartbeats, so those may wait. The rest may not: `recover` reads the database alone.
const (
	// The API servers compact etcd as often, which flushes it anyway.
	heartbeatFlushPeriod = 5 * time.Minute
	// flushPeriod is etcd's default.
	flushPeriod = 100 * time.Millisecond
)

func isHeartbeat(event *mvccpb.Event) bool {
	return bytes.HasPrefix(event.Kv.Key, []byte("/registry/leases/"))
}

// keepFlushed flushes the database soon after any change but a heartbeat, until the server stops.
func keepFlushed(server *etcdserver.EtcdServer) {
	for flushWhileWatched(server) {
	}
}

// flushWhileWatched returns true if its watch was ended, as a snapshot from the leader can do.
func flushWhileWatched(server *etcdserver.EtcdServer) bool {
	stream := server.Watchable().NewWatchStream()
	defer stream.Close()
	// An empty end stands for all keys. Only an empty range or an ID in use would fail.
	_, _ = stream.Watch(context.Background(), 0, []byte{0}, []byte{}, 0, isHeartbeat)
	members, changed := "", true
	for ticks := time.Tick(flushPeriod); ; {
		select {
		case <-server.StoppingNotify():
			return false
		case news := <-stream.Chan():
			if news.CompactRevision != 0 {
				return true
			}
			changed = changed || len(news.Events) > 0
		case <-ticks:
			if now := describeMembers(server); changed || now != members {
				members, changed = now, false
				server.Backend().ForceCommit()
			}
		}
	}
}

func describeMembers(server *etcdserver.EtcdServer) (text string) {
	for _, member := range server.Cluster().Members() {
		text += fmt.Sprintln(member.ID, member.IsLearner, member.Name)
	}
	return text
}
