package ingress

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/localca"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Leader is the leader's part.
type Leader struct {
	Cluster string
	Config  watch.View[config.Config]
	Self    watch.View[wire.Report]
	Admin   watch.View[kube.Access]
	Health  *health.Reporter

	current atomic.Pointer[term]
}

// term is what the leader knows for as long as it leads.
type term struct {
	*leader.Term
	ended <-chan struct{}
	// plan is nil until everything has been read. Till then, nodes go on as they are.
	plan      watch.Value[*plan]
	heard     watch.Value[map[cluster.NodeID]report]
	authority watch.Value[*localca.Authority]
}

// plan is who is to serve what.
type plan struct {
	order   order
	proxies []cluster.NodeID
	// known are the nodes that were weighed. Another may be a proxy that has yet to check in.
	known []cluster.NodeID
}

// footing is what the leader's work starts over for.
type footing struct {
	access [sha256.Size]byte
	on     bool
	acme   cluster.ACME
	stamp  localca.Stamp
}

func (l *Leader) footing(t *term) footing {
	registry := t.Registry()
	settings := registry.Cluster.Settings
	admin := l.Admin.Get()
	return footing{sha256.Sum256(slices.Concat(admin.CA, admin.Cert)), settings.Has(cluster.Ingress), settings.Ingress.ACME, stampOf(registry)}
}

// Lead works for the length of a term.
func (l *Leader) Lead(ctx context.Context, of *leader.Term) error {
	t := &term{Term: of, ended: ctx.Done()}
	l.current.Store(t)
	defer l.current.CompareAndSwap(t, nil)
	defer l.Health.Clear()
	// By then every node that is up has checked in.
	for pause, failures := wire.CheckInHold+time.Second, 0; watch.Wait(ctx, pause); pause = time.Second {
		began := l.footing(t)
		client, err := t.Kubernetes(new(kube.Session))
		if err != nil {
			continue
		}
		working, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			for same := true; same; {
				same = watch.Wait(working, time.Second) && l.footing(t) == began
			}
		}()
		err = (&controller{Leader: l, term: t, client: client, footing: began}).run(working)
		if failures++; err == nil || working.Err() != nil {
			failures = 0
		} else if slog.Debug("cannot serve Ingresses yet", "error", err); failures > 30 {
			l.Health.Set(health.Condition{Code: health.AddonFailing, Cause: health.Printable("Ingresses and Gateways are not kept up: " + err.Error()), Remedy: "It is tried again. The proxies go on with the routes that they have."})
		}
		stop()
	}
	return nil
}

// answer comes at once if it is news to the node, and else when it changes.
func (l *Leader) answer(ctx context.Context, caller rpc.Caller, sent report) (answer order, _ error) {
	t := l.current.Load()
	if t == nil {
		return answer, rpc.ErrNotLeader
	}
	watch.Put(&t.heard, caller.ID, sent)
	ctx, cancel := context.WithTimeout(ctx, answerHold)
	defer cancel()
	for {
		p, changed := t.plan.Watch()
		if answer = (order{Digest: sent.Has}); p != nil && slices.Contains(p.proxies, caller.ID) {
			answer = p.order
		} else if p != nil && (p.order.Digest == "" || slices.Contains(p.known, caller.ID)) {
			answer = order{}
		}
		if answer.Digest != sent.Has {
			return answer, nil
		}
		select {
		case <-changed:
		case <-t.ended:
			return order{}, rpc.ErrNotLeader
		case <-ctx.Done():
			return order{Digest: sent.Has}, nil
		}
	}
}

// root returns the certificate that devices are to trust.
func (l *Leader) root(ctx context.Context, _ rpc.Caller, _ url.Values) (string, error) {
	t := l.current.Load()
	if t == nil {
		return "", rpc.ErrNotLeader
	}
	if !t.Registry().Cluster.Settings.Has(cluster.Ingress) {
		return "", rpc.BadRequest("the cluster has no root for names under .local, since its seed has ingress under disable")
	}
	ctx, cancel := context.WithTimeout(ctx, answerHold)
	defer cancel()
	authority, err := t.authority.Await(ctx, func(a *localca.Authority) bool { return a != nil })
	if err != nil {
		return "", errors.New("the leader cannot read the root from Kubernetes: see `nodeinit doctor`")
	}
	return authority.Root, nil
}
