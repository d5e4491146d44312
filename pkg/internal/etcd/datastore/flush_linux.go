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
	// The stamps of the volumes' disks are Leases too. They are written each half minute, and one that is lost lets an older disk pass.
	stampFlushPeriod = 30 * time.Second
	// flushPeriod is etcd's default.
	flushPeriod = 100 * time.Millisecond
)

func isStamp(event *mvccpb.Event) bool {
	return bytes.HasPrefix(event.Kv.Key, []byte("/registry/leases/kube-system/nodeinit-"))
}

func isHeartbeat(event *mvccpb.Event) bool {
	return bytes.HasPrefix(event.Kv.Key, []byte("/registry/leases/")) && !isStamp(event)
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
	members, changed, stamped, flushedAt := "", true, false, time.Now()
	for ticks := time.Tick(flushPeriod); ; {
		select {
		case <-server.StoppingNotify():
			return false
		case news := <-stream.Chan():
			if news.CompactRevision != 0 {
				return true
			}
			for _, event := range news.Events {
				changed, stamped = changed || !isStamp(event), true
			}
		case <-ticks:
			if now := describeMembers(server); changed || now != members || stamped && time.Since(flushedAt) >= stampFlushPeriod {
				members, changed, stamped, flushedAt = now, false, false, time.Now()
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
