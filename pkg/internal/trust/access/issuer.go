package access

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	bindingLabel = "nodeinit.internal/people"
	// bindWithin is below the time for which a node waits that has passed the call on.
	bindWithin   = 2 * time.Second
	rebindPeriod = time.Minute
	// unboundAfter outlasts the start of an API server.
	unboundAfter = 30 * time.Second
)

// Issuer is the leader's part.
type Issuer struct {
	Keys   *pki.Keyring
	Leader *leader.Leader
	Self   watch.View[wire.Report]
	Health *health.Reporter

	// binding keeps bindings of an earlier state from being applied after those of a later.
	binding sync.Mutex
}

// Routes returns those of the management API.
func (i *Issuer) Routes() map[string]http.Handler {
	issue := func(ctx context.Context, _ rpc.Caller, order wire.AccessOrder) (wire.Kubeconfig, error) {
		return i.Kubeconfig(ctx, order)
	}
	return map[string]http.Handler{
		"GET " + wire.RouteAccess:  rpc.FullOnly(i.Keys, rpc.Query(i.Keys, i.list)),
		"POST " + wire.RouteAccess: rpc.FullOnly(i.Keys, rpc.Command(i.Keys, issue)),
		"POST " + wire.RouteRevoke: rpc.FullOnly(i.Keys, rpc.Command(i.Keys, i.revoke)),
	}
}

// Lead keeps the bindings, also in a namespace that was made again.
func (i *Issuer) Lead(ctx context.Context, t *leader.Term) error {
	defer i.Health.Clear()
	var (
		session               kube.Session
		bound                 []kube.Binding
		boundAt, failingSince time.Time
	)
	for {
		_, changes := t.Watch()
		pause := rebindPeriod
		if !i.Self.Get().APIReady {
			bound, pause, failingSince = nil, 250*time.Millisecond, time.Time{}
		} else if wanted := bindingsOf(t.Registry()); !reflect.DeepEqual(wanted, bound) || time.Since(boundAt) >= rebindPeriod {
			if err := i.bind(ctx, t, &session); err == nil {
				bound, boundAt, failingSince = wanted, time.Now(), time.Time{}
				i.Health.Clear()
			} else if bound, pause, failingSince = nil, 250*time.Millisecond, cmp.Or(failingSince, time.Now()); time.Since(failingSince) > unboundAfter {
				pause = 5 * time.Second
				i.Health.Set(health.Condition{
					Code:   health.RolesUnbound,
					Cause:  "new kubeconfigs may have no rights, since their bindings cannot be stored: " + err.Error(),
					Remedy: "If a webhook or a policy refuses them, mend it, or have it spare the bindings with the label " + bindingLabel + ".",
				})
			}
		}
		if !watch.Wait(ctx, pause, changes...) {
			return nil
		}
	}
}

func (i *Issuer) bind(ctx context.Context, t *leader.Term, session *kube.Session) error {
	client, err := t.Kubernetes(session)
	if err != nil {
		return err
	}
	i.binding.Lock()
	defer i.binding.Unlock()
	return client.KeepBindings(ctx, bindingLabel, bindingsOf(t.Registry()))
}

// bindSoon is for what must not fail with Kubernetes. Lead makes up for it.
func (i *Issuer) bindSoon(ctx context.Context, t *leader.Term) {
	if !i.Self.Get().APIReady {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := i.bind(ctx, t, new(kube.Session)); err != nil {
			slog.Debug("cannot bind people to their roles yet", "error", err)
		}
	}()
	watch.Wait(ctx, bindWithin, done)
}

// Kubeconfig issues a credential. The plain administrator's is not listed, so that it can be had from an etcd that is full.
func (i *Issuer) Kubeconfig(ctx context.Context, order wire.AccessOrder) (none wire.Kubeconfig, _ error) {
	t, err := i.Leader.CurrentTerm()
	if err != nil {
		return none, err
	}
	order, err = complete(order, listed(t.Registry()))
	rpc.Audit(ctx, func() (string, bool) {
		return fmt.Sprintf("user=%s role=%s namespace=%s", order.User, order.Role, order.Namespace), true
	})
	if err != nil {
		return none, rpc.BadRequest("%v", err)
	}
	authorities, err := t.Authorities()
	if err != nil {
		return none, err
	}
	now, registry, name := time.Now(), t.Registry(), i.Keys.Cluster()
	c := wire.Credential{
		User: order.User, Role: order.Role, Namespace: order.Namespace,
		Serial: registry.Serial(order.User), Token: i.Keys.Signer(), Expires: now.Add(order.Lifetime).Unix(),
	}
	if c.User == api.Administrator {
		i.bindSoon(ctx, t)
	} else if err := i.enter(ctx, t, c); err != nil {
		return none, err
	} else {
		name = c.User + "@" + name
	}
	pair, err := authorities.ClusterCA.Issue(now, pki.Person(c.User, groupOf(c, registry), order.Lifetime).HeldBy(c.User, c.Serial))
	host := cmp.Or(registry.Cluster.Settings.APIHost(), i.Self.Get().Address.String())
	access := kube.Access{
		Server: kube.ServerURL(host, cluster.APIServerPort), CA: authorities.ClusterCA.Cert, KeyPair: pair, Namespace: c.Namespace, FormerCAs: authorities.FormerCAs,
	}
	return wire.Kubeconfig{YAML: string(access.Kubeconfig(name))}, err
}

// enter lists a credential, and gives it its rights.
func (i *Issuer) enter(ctx context.Context, t *leader.Term, c wire.Credential) error {
	var session kube.Session
	client, err := t.Kubernetes(&session)
	exists := c.Namespace == ""
	if err == nil && !exists {
		exists, err = client.HasNamespace(ctx, c.Namespace)
	}
	if err == nil && !exists {
		err = rpc.BadRequest("there is no namespace %s: make it first", c.Namespace)
	}
	if err == nil {
		err = t.Amend(func(r datastore.Registry) datastore.Change {
			trust := r.Trust
			trust.People = with(listed(r), c)
			return datastore.Change{Cluster: r.Cluster, Trust: &trust}
		})
	}
	if err != nil {
		return err
	}
	return i.bind(ctx, t, &session)
}

func (i *Issuer) list(context.Context, rpc.Caller, url.Values) (api.Access, error) {
	t, err := i.Leader.CurrentTerm()
	if err != nil {
		return api.Access{}, err
	}
	r := t.Registry()
	access := api.Access{
		ClusterID: r.Cluster.ID, Revoked: r.Revocations(), Credentials: []api.Credential{{User: api.Administrator, Role: api.AccessAdmin, State: api.CredentialValid}},
	}
	for _, c := range listed(r) {
		shown := api.Credential{User: c.User, Role: c.Role, Namespace: c.Namespace, Expires: time.Unix(c.Expires, 0).UTC(), State: api.CredentialValid}
		if isReplaced(c, r.Trust.Rotation) {
			shown.State = api.CredentialReplaced
		} else if time.Now().After(shown.Expires) {
			shown.State = api.CredentialExpired
		}
		access.Credentials = append(access.Credentials, shown)
	}
	slices.SortStableFunc(access.Credentials, func(a, b api.Credential) int { return cmp.Compare(a.User, b.User) })
	for _, external := range r.Cluster.ExternalNodes {
		access.ForeignNodes = append(access.ForeignNodes, external.Name)
	}
	return access, nil
}
