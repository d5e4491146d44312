package datastore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"google.golang.org/grpc"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/membership"
)

// Serve runs this node's etcd member until ctx ends. It takes over the
// process's resolver, so it wants a process of its own.
func Serve(ctx context.Context) error {
	file := state.File[Config]{Path: Unit.Path(configFile), Format: configFormat}
	config, found, err := file.Load()
	if err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("%s is missing: this command is started by the daemon on a node", file.Path)
	}
	if config.Start == Resume && !wal.Exist(datadir.ToWALDir(config.DataDir)) {
		return fmt.Errorf("etcd's log is missing from %s", config.DataDir)
	}
	net.DefaultResolver = newResolver(func(name string) netip.Addr {
		current, _, _ := file.Load()
		return current.Addresses[name]
	})

	server, err := embed.StartEtcd(embedConfig(config, Unit.Path("")))
	if err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	server.Server.GoAttach(func() { keepFlushed(server.Server) })
	if err := serveNews(server.Server, newsSocket); err != nil {
		slog.Warn("cannot tell the daemon of elections, so it has to ask", "error", err)
	}
	select {
	case <-ctx.Done():
		closeWithin(server, 5*time.Second)
		return nil
	case err := <-server.Err():
		return err
	case <-server.Server.StopNotify():
		return errors.New("etcd stopped itself; it does so when a peer says that it was removed")
	}
}

// closeWithin bounds a shutdown, which otherwise waits for a quorum that may
// be gone. Everything acknowledged is on disk already.
func closeWithin(server *embed.Etcd, limit time.Duration) {
	closed := make(chan struct{})
	go func() {
		server.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(limit):
	}
}

func embedConfig(config Config, secretsDir string) *embed.Config {
	c := embed.NewConfig()
	c.Name, c.Dir = config.PeerName, config.DataDir
	c.ListenPeerUrls = []url.URL{endpoint("0.0.0.0", cluster.EtcdPeerPort)}
	c.ListenClientUrls = []url.URL{endpoint("0.0.0.0", cluster.EtcdClientPort)}
	// Sharing a port with HTTP puts gRPC on a slower path, on which watches can starve.
	c.ListenClientHttpUrls = []url.URL{endpoint("127.0.0.1", cluster.EtcdHTTPPort)}
	c.AdvertisePeerUrls = []url.URL{endpoint(config.PeerName, cluster.EtcdPeerPort)}
	c.AdvertiseClientUrls = []url.URL{endpoint(config.PeerName, cluster.EtcdClientPort)}

	members := []string{config.PeerName}
	if config.Start == Join {
		members = config.Members
	}
	if config.Start != Found {
		c.ClusterState = embed.ClusterStateFlagExisting
	}
	var initial []string
	for _, name := range members {
		initial = append(initial, name+"="+peerURL(name))
	}
	c.InitialCluster = strings.Join(initial, ",")

	c.ClientTLSInfo = transport.TLSInfo{
		CertFile:       filepath.Join(secretsDir, certFile),
		KeyFile:        filepath.Join(secretsDir, keyFile),
		TrustedCAFile:  filepath.Join(secretsDir, caFile),
		ClientCertAuth: true,
	}
	c.PeerTLSInfo = c.ClientTLSInfo
	// A peer's certificate proves the full token. Its source address proves nothing, and changes.
	c.PeerTLSInfo.SkipClientSANVerify = true
	c.TlsMinVersion = "TLS1.3"

	// A leader that is cut off one way takes up to two election timeouts to step
	// down, and its successor two more to stand. All four must fit into the VIP's 3 s.
	c.TickMs, c.ElectionMs = 100, 600
	c.BackendBatchInterval = heartbeatFlushPeriod
	c.MaxLearners = membership.MaxLearners
	c.QuotaBackendBytes = config.Quota
	c.EnableGRPCGateway = false
	c.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.StaticStreamWindowSize(flowWindow), grpc.StaticConnWindowSize(flowWindow)}
	// The API server waits for these before it serves a consistent read from its cache.
	c.WatchProgressNotifyInterval = 5 * time.Second
	c.WarningApplyDuration = time.Second
	c.WarningUnaryRequestDuration = 2 * time.Second
	c.LogLevel = "warn"
	return c
}
