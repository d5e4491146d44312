package leader

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/localmember"
	"github.com/nodeinit/nodeinit/pkg/internal/join/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// watchForLaterState ends once it has proof that the leader's own data is stale.
func (l *Leader) watchForLaterState(ctx context.Context, t *Term) error {
	for {
		around, changed := l.Surroundings.Watch()
		pause := time.Minute
		if _, suspect := witnessAgainst(t.Registry(), around); suspect {
			// A linearizable read that comes after the report leaves no doubt.
			pause = time.Second
			if t.refresh() == nil {
				if witness, proven := witnessAgainst(t.Registry(), around); proven {
					slog.Warn("this node's data is stale", "witness", witness)
					l.Stale.Set(localmember.StaleMember{PeerName: l.Self.Get().LocalMember.PeerName, Witness: witness})
					return nil
				}
			}
		}
		if !watch.Wait(ctx, pause, changed) {
			return nil
		}
	}
}

func witnessAgainst(registry datastore.Registry, around wire.Surroundings) (name string, found bool) {
	ours, trusted := admission.StateOf(registry), around.Trusted()
	if i := slices.IndexFunc(trusted, func(seen wire.PeerStatus) bool { return seen.Outdates(ours) }); i >= 0 {
		return trusted[i].Name, true
	}
	return "", false
}
