package datastore

import (
	"bytes"
	"net/url"
	"os"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
)

func TestOnlyHeartbeatsWaitToBeFlushed(t *testing.T) {
	t.Chdir(t.TempDir())
	config := embed.NewConfig()
	config.Dir, config.LogLevel, config.BackendBatchInterval = "data", "fatal", time.Hour
	config.ListenPeerUrls, config.ListenClientUrls = []url.URL{{Scheme: "unix", Host: "peers:1"}}, []url.URL{{Scheme: "unix", Host: "clients:1"}}
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		t.Fatal(err)
	}
	defer etcd.Close()
	<-etcd.Server.ReadyNotify()
	etcd.Server.GoAttach(func() { keepFlushed(etcd.Server) })
	reachesTheFile := func(key string, within time.Duration) bool {
		if _, err := etcd.Server.Put(t.Context(), &etcdserverpb.PutRequest{Key: []byte(key)}); err != nil {
			t.Fatal(err)
		}
		for began := time.Now(); time.Since(began) < within; time.Sleep(flushPeriod / 4) {
			if file, _ := os.ReadFile(DatabaseIn(config.Dir)); bytes.Contains(file, []byte(key)) {
				return true
			}
		}
		return false
	}

	for _, key := range []string{"/registry/secrets/default/first", "/nodeinit/cluster", "/registry/leasesofacustomkind/x"} {
		if !reachesTheFile(key, 30*time.Second) {
			t.Errorf("%s was not flushed", key)
		}
	}
	// A put that came between a tick and its flush is flushed twice.
	time.Sleep(5 * flushPeriod)
	if reachesTheFile("/registry/leases/kube-node-lease/n1", 5*flushPeriod) {
		t.Error("a heartbeat was flushed at once")
	}
}
