package access

import (
	"context"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// confirmWithin is the promise for a revocation.
const confirmWithin = 5 * time.Second

// revoke returns once every API server refuses the person. It takes a name that is not listed too, since a restore forgets the newest.
func (i *Issuer) revoke(ctx context.Context, _ rpc.Caller, order wire.RevokeOrder) (none wire.Revoked, _ error) {
	t, err := i.Leader.CurrentTerm()
	if err == nil {
		err = i.checkRevocation(ctx, t, order.User)
	}
	if err != nil {
		return none, err
	}
	theirs := func(c wire.Credential) bool { return c.User == order.User }
	_, before := t.Registry().Trust.Cutoffs[order.User]
	known := order.User == api.Administrator || before || slices.ContainsFunc(listed(t.Registry()), theirs)
	err = t.Amend(func(r datastore.Registry) datastore.Change {
		trust := r.Trust
		trust.People = slices.DeleteFunc(listed(r), theirs)
		return r.Revoking(datastore.Change{Cluster: r.Cluster, Trust: &trust}, time.Now(), order.User)
	})
	if err != nil {
		return none, err
	}
	confirming, cancel := context.WithTimeout(ctx, confirmWithin)
	defer cancel()
	i.bindSoon(ctx, t)
	for {
		assignment, changes := t.Watch()
		answer := confirmations(ctx, t, assignment)
		if answer.Unlisted = !known; len(answer.Unconfirmed) == 0 || !watch.Wait(confirming, confirmWithin, changes...) {
			return answer, nil
		}
	}
}

func (i *Issuer) checkRevocation(ctx context.Context, t *leader.Term, user string) error {
	if !userName.MatchString(user) {
		return rpc.BadRequest("%.80q is not a person's name; `nodeinit access list` shows those", user)
	}
	assignment, _ := t.Watch()
	for _, member := range assignment.Members {
		if record, _ := t.Registry().Node(member.Node); record.IsOfFirstRelease() {
			return rpc.BadRequest("%s runs a release that refuses nobody; upgrade it first", record.Name)
		}
	}
	if user == api.Administrator && i.Self.Get().APIReady {
		if err := i.bind(ctx, t, new(kube.Session)); err != nil {
			return rpc.BadRequest("nothing is revoked, since no later kubeconfig could get its rights (%v); mend that, or run `nodeinit rotate`", err)
		}
	}
	return nil
}

// confirmations asks the etcd of a silent voter, since that and its API server outlast the daemon which tells them whom to refuse.
func confirmations(ctx context.Context, t *leader.Term, a wire.Assignment) (answer wire.Revoked) {
	for _, n := range t.NodeStatuses(t.Registry()) {
		switch member, is := a.MemberOn(n.ID); {
		case !is || n.Keys.Revoked == a.Revoked.Digest():
		case n.Live() || t.Probe(ctx, []wire.Member{member})[0]:
			answer.Unconfirmed = append(answer.Unconfirmed, n.Name)
		default:
			answer.Off = append(answer.Off, n.Name)
		}
	}
	return answer
}
