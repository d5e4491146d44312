package foreign

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// registry is the leader's record of the foreign nodes, for one term.
type registry struct{ *leader.Term }

// createToken makes a token with which one machine can join by kubeadm.
func (r registry) createToken(ctx context.Context, order wire.JoinTokenOrder) (none wire.JoinToken, _ error) {
	host := r.Registry().Cluster.Settings.APIHost()
	switch {
	case order.Lifetime < time.Minute || order.Lifetime > MaxLifetime:
		return none, rpc.BadRequest("a token lasts from a minute to a day, not %s", order.Lifetime)
	case r.Registry().Trust.Rotation.Step != rotation.Done:
		return none, rpc.BadRequest("the cluster is replacing its keys; wait for that")
	case host == "":
		return none, rpc.BadRequest("a foreign node needs one lasting address of the API: set vip or apiNames in the seed, and run `nodeinit apply`")
	}
	client, err := r.Kubernetes(new(kube.Session))
	if err != nil {
		return none, err
	}
	authorities, err := r.Authorities()
	if err != nil {
		return none, err
	}
	return CreateJoinToken(ctx, client, apiServer(host), authorities.ClusterCA.Cert, order.Lifetime)
}

// approve starts over now and then and with each new token, since a client's certificate does not last for ever.
func (r registry) approve(ctx context.Context, keys watch.View[pki.Standing]) error {
	approver := &Approver{Admit: r.admit, Snapshot: func() ([]wire.PeerStatus, []cluster.ExternalNode, netip.Addr) {
		stored := r.Registry()
		return r.NodeStatuses(stored), stored.Cluster.ExternalNodes, stored.Cluster.Settings.VIP
	}}
	var session kube.Session
	for live := true; live; live = watch.Wait(ctx, time.Second) {
		day, end := context.WithCancel(ctx)
		_, rotated := keys.Watch()
		go func() {
			watch.Wait(day, 24*time.Hour, rotated)
			end()
		}()
		var err error
		if approver.Client, err = r.Kubernetes(&session); err == nil {
			err = approver.Run(day)
		}
		end()
		slog.Debug("no longer judging requests for certificates", "error", err)
	}
	return nil
}

func (r registry) admit(ctx context.Context, external cluster.ExternalNode) error {
	if err := r.revokeToken(ctx, external.Name); err != nil {
		return err
	}
	var refusal error
	err := r.Amend(func(stored datastore.Registry) datastore.Change {
		if _, taken := stored.Named(external.Name); taken {
			refusal = errors.New("one of the cluster's own machines has taken that name")
		} else {
			stored.Cluster.ExternalNodes = append(withoutExternal(stored.Cluster.ExternalNodes, external.Name), external)
		}
		return datastore.Change{Cluster: stored.Cluster}
	})
	return errors.Join(err, refusal)
}

// revokeToken comes before a node is forgotten, since only its record says that its token is spent.
func (r registry) revokeToken(ctx context.Context, name string) error {
	external, found := r.named(name)
	if !found {
		return nil
	}
	client, err := r.Kubernetes(new(kube.Session))
	if err != nil {
		return err
	}
	return client.RevokeToken(ctx, external.Token)
}

func (r registry) named(name string) (cluster.ExternalNode, bool) {
	for _, external := range r.Registry().Cluster.ExternalNodes {
		if external.Name == name {
			return external, true
		}
	}
	return cluster.ExternalNode{}, false
}

// has is also true of a Node without a record, as one that joined after the backup that was restored.
func (r registry) has(ctx context.Context, name string) bool {
	if _, ours := r.Registry().Named(name); ours {
		return false
	}
	if _, found := r.named(name); found {
		return true
	}
	client, err := r.Kubernetes(new(kube.Session))
	if err != nil {
		return false
	}
	node, err := client.Node(ctx, name)
	return err == nil && node.Labels[kube.IDLabel] == ""
}

func withoutExternal(guests []cluster.ExternalNode, name string) []cluster.ExternalNode {
	return slices.DeleteFunc(slices.Clone(guests), func(g cluster.ExternalNode) bool { return g.Name == name })
}

// remove is `node remove` for a foreign node. Its certificates are revoked.
func (r registry) remove(ctx context.Context, order wire.NodeOrder) error {
	if order.Reset {
		return rpc.BadRequest("%s does not run nodeinit: use `node remove`, and `kubeadm reset` there", order.Name)
	}
	client, err := r.Kubernetes(new(kube.Session))
	if err == nil {
		err = client.Dismiss(ctx, order.Name, !order.Force && !order.NoDrain)
	}
	if err == nil {
		err = r.revokeToken(ctx, order.Name)
	}
	if err != nil {
		return err
	}
	return r.Amend(func(stored datastore.Registry) datastore.Change {
		stored.Cluster.ExternalNodes = withoutExternal(stored.Cluster.ExternalNodes, order.Name)
		return stored.Revoking(datastore.Change{Cluster: stored.Cluster}, time.Now(), cluster.NodeHolder(order.Name))
	})
}
