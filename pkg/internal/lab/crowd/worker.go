//go:build linux

package main

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net/netip"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/join/checkin"
	"github.com/nodeinit/nodeinit/pkg/internal/join/peers"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/status/report"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

type worker struct {
	keys   *pki.Keyring
	seed   config.Config
	home   datadir.Home
	client *rpc.Client

	self         report.Assembler
	assignment   watch.Value[wire.Assignment]
	contact      watch.Value[wire.Contact]
	surroundings watch.Value[wire.Surroundings]
}

// newWorker has the full token, as most nodes do. Its address is one that nobody dials, since it may not vote.
func newWorker(seed config.Config, homes string, number int, dial rpc.DialFunc) (*worker, error) {
	keys, err := pki.NewKeyring(seed.Cluster, string(seed.Token))
	if err != nil {
		return nil, err
	}
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	id := cluster.IDOf(public)
	w := &worker{seed: seed, keys: keys, home: datadir.Home(filepath.Join(homes, string(id)))}
	machine := report.Machine{ID: id, Name: cluster.FirstName("", id), Arch: runtime.GOARCH, Version: "simulated", Boot: string(id), Fitness: cluster.Fitness{Role: cluster.RoleWorker}}
	address := netip.AddrFrom4([4]byte{10, 78, byte(number / 250), byte(number%250 + 1)})
	w.self.Wake(machine, network.Link{Address: netip.PrefixFrom(address, 16)}, cluster.Slots{}, datadir.Memory{})
	w.client, err = rpc.NewClient(keys, key, dial)
	return w, err
}

func (w *worker) start(ctx context.Context, running *sync.WaitGroup) {
	var bootstrap watch.Value[[]netip.Addr]
	bootstrap.Set([]netip.Addr{w.seed.VIP})
	survey := &peers.PeerWatcher{
		Client: w.client, Self: w.self.Report(), Assignment: &w.assignment, Contact: &w.contact,
		Hints: new(watch.Value[[]discovery.Hint]), BootstrapAddresses: &bootstrap, Surroundings: &w.surroundings,
	}
	joiner := &checkin.Joiner{
		Home: w.home, Seed: w.seed, Keys: w.keys, Client: w.client, Clock: new(checkin.Clock),
		Self: w.self.Report(), SetAssignment: w.self.SetAssignment, Surroundings: &w.surroundings, Assignment: &w.assignment, Contact: &w.contact, Health: new(health.Board).Reporter(),
	}
	// A node that fails never gets its certificates, which is reported.
	running.Go(func() { _ = survey.Run(ctx) })
	running.Go(func() { _ = joiner.Run(ctx) })
}

func (w *worker) fetchCredentials(ctx context.Context) error {
	_, public, err := pki.NewKey()
	if err != nil {
		return err
	}
	request := wire.CredentialRequest{PublicKey: public, Address: w.self.Report().Get().Address}
	for {
		contact, err := w.contact.Await(ctx, func(c wire.Contact) bool { return c.Leader.IsValid() })
		if err == nil {
			_, err = rpc.Trusted(rpc.Post[wire.Grant](ctx, w.client, contact.Leader.String(), wire.RouteCredentials, request))
		}
		if err == nil {
			return nil
		}
		if !watch.Wait(ctx, time.Second) {
			return fmt.Errorf("%s has no certificates: %w", w.self.Report().Get().Name, err)
		}
	}
}
