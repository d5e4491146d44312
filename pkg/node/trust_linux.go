package node

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/management"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/role/controlplane"
	"github.com/nodeinit/nodeinit/pkg/internal/role/worker"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/access"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/nodekeys"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotator"
)

// revokedPath is known to Kubernetes' programs too, in image/upstream.
const revokedPath = units.RunDir + "/revoked.json"

// keepKeys gives the keyring its owner.
func (d *daemon) keepKeys() error {
	d.keeper = &nodekeys.Keeper{
		Home: home, Keys: d.keys, Client: d.client, RevokedPath: revokedPath, Slowness: d.slowness, Board: &d.board, SetStatus: d.report.SetKeys,
		Self: d.self, Assignment: &d.assignment, Contact: &d.contact, Surroundings: &d.surroundings, Strangers: &d.strangers,
		CardToken: sync.OnceValue(func() string {
			kept, _, _ := home.SeedFile().Load() // activeseed.Await has reported what is wrong with either.
			if found, err := kept.Find(); err == nil {
				return string(found.Seed.Config.Token)
			}
			return ""
		}),
	}
	return d.keeper.Wake(d.tokens)
}

// guardAccess makes the leader keep the people and the rotations.
func (d *daemon) guardAccess(server *management.Server, store *datastore.Client) {
	rotating := &rotator.Rotator{Keys: d.keys, Keeper: d.keeper, Leader: server.Leader, Store: store, Self: d.self, Health: d.board.Reporter()}
	issuer := &access.Issuer{Keys: d.keys, Leader: server.Leader, Self: d.self, Health: d.board.Reporter()}
	d.keeper.Leading, server.MayCatchUp, server.Kubeconfig = rotating.Awaited, d.keeper.MayCatchUp, issuer.Kubeconfig
	server.Describe = append(server.Describe, rotating.Describe)
	server.Addons = append(server.Addons, d.keeper.Routes(), rotating.Routes(), issuer.Routes())
	server.Leader.Hooks = append(server.Leader.Hooks, rotating.Hooks(), leader.Hooks{Duty: issuer.Lead})
}

// cutOver stores new tokens only once nothing runs by which the old CA's holder could start a pod and read them. The pods run on.
func (d *daemon) cutOver(ctx context.Context, tokens datadir.Tokens) error {
	_, ofControlPlane := addonUnits()
	err := d.units.Stop(ctx, slices.Concat([]units.Name{component.KubeletUnit}, ofControlPlane, controlplane.Units, []units.Name{datastore.Unit})...)
	return errors.Join(err, worker.Forget(home.NodeDir()), home.TokensFile().Save(tokens))
}

// rekeyed runs a part anew whenever the gossip keys change.
type rekeyed struct {
	keys *pki.Keyring
	part func(keys [][]byte) runner
}

func (r rekeyed) Run(ctx context.Context) error {
	current := func(pki.Standing) string { return string(slices.Concat(r.keys.GossipKeys()...)) }
	return watch.Each(ctx, r.keys.Standing(), current, func(ctx context.Context, _ string) error { return r.part(r.keys.GossipKeys()).Run(ctx) })
}
