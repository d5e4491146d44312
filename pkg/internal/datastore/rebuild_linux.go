package datastore

import (
	"fmt"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// DatabaseIn returns the file in a member's folder that holds all that it has applied.
func DatabaseIn(dataDir string) string { return datadir.ToBackendFileName(dataDir) }

// Rebuild makes, from a snapshot or a stopped member's database, the folder of a
// new cluster with one member. That has a new etcd cluster ID, so the old
// members cannot reach it; ForceNewCluster would keep the ID.
func Rebuild(database, dataDir, peerName string, epoch int64) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the database is damaged: %v", cause)
		}
	}()
	return snapshot.NewV3(zap.NewNop().WithOptions(zap.WithFatalHook(zapcore.WriteThenPanic))).Restore(snapshot.RestoreConfig{
		SnapshotPath:        database,
		OutputDataDir:       dataDir,
		Name:                peerName,
		PeerURLs:            []string{peerURL(peerName)},
		InitialCluster:      peerName + "=" + peerURL(peerName),
		InitialClusterToken: peerName,
		// A member's own database has no hash, and a backup has been authenticated.
		SkipHashCheck: true,
		// Every client must find its revision compacted, and list again. The epoch is a
		// time in seconds, so this also passes what an earlier restore of the same file reached.
		RevisionBump:  uint64(epoch) * 1000,
		MarkCompacted: true,
	})
}
