package ingress

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/acme"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/translate"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
)

const (
	// lookPeriod is for what has no watch: who is on, the settings, and the time.
	lookPeriod = time.Second
	// addressTime is how long a front may wait for its address before that is an event.
	addressTime = 10 * time.Second
)

// controller turns objects into a plan, on one footing.
type controller struct {
	*Leader
	*term
	footing footing
	client  *kube.Client

	certificates certificates
	writer       writer
	// owners are those of the last translation.
	owners map[string]string
	// waiting is since when each front has had no address.
	waiting map[int]time.Time
}

// run fails only while it cannot read what a former leader has stored.
func (c *controller) run(ctx context.Context) error {
	var parts sync.WaitGroup
	defer parts.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if c.footing.on {
		authority, err := loadAuthority(ctx, c.client, c.Cluster, c.footing.stamp)
		if err != nil {
			return err
		}
		c.certificates.authority = authority
		c.authority.Set(authority)
		defer c.authority.Set(nil)
	}
	if c.footing.on && c.footing.acme.Email != "" {
		store, err := acme.OpenStore(ctx, c.client)
		if err != nil {
			return err
		}
		c.certificates.acme = acme.New(c.footing.acme, store, cluster.ChallengePort, outbound.Guard(func() outbound.Proxy { return outbound.ProxyOf(c.Config.Get()) }))
		parts.Go(func() { c.certificates.acme.Run(ctx) })
	}
	c.writer.client = c.client
	noted, err := c.writer.owners(ctx)
	if err != nil {
		return err
	}
	c.owners = noted
	c.Health.Clear()
	parts.Go(func() { c.writer.keepFronts(ctx) })
	parts.Go(func() { c.writer.tell(ctx, noted) })
	if !c.footing.on {
		c.plan.Set(new(plan))
		c.writer.fronts.Set(new(fronts))
		<-ctx.Done()
		return nil
	}
	users := followUsers(ctx, c.client)
	defer users.running.Wait()
	for {
		var s snapshot
		listed, changes := users.read(&s)
		if listed && s.InUse() {
			c.serve(ctx, users)
		} else if listed {
			c.plan.Set(new(plan))
			c.writer.fronts.Set(new(fronts))
			c.writer.news.Set(newsOf(translate.Translate(s.Objects, time.Now())))
		}
		if !watch.Wait(ctx, time.Hour, changes...) {
			return nil
		}
	}
}

// serve works while the add-on is in use.
func (c *controller) serve(ctx context.Context, users *sources) {
	ctx, cancel := context.WithCancel(ctx)
	rest := followRest(ctx, c.client)
	defer rest.running.Wait()
	defer cancel()
	defer c.certificates.rest()
	var result translate.Result
	var made order
	var s snapshot
	for changes := []<-chan struct{}(nil); ; {
		began, near := time.Now(), nearNetworks(c.Registry().Cluster.Settings, c.NodeStatuses(c.Registry()))
		// An idle cluster is not translated again.
		if made.Digest == "" || anyClosed(changes) || c.certificates.areDue(began) || !slices.Equal(near, result.Table.Near) {
			_, changes = users.read(&s)
			listed, more := rest.read(&s)
			if changes = append(changes, more...); !s.InUse() {
				return
			}
			changes = append(changes, c.certificates.changes()...)
			if listed {
				s.Held = c.owners
				result = translate.Translate(s.Objects, began)
				c.owners = result.Owners
				result.Table.Near = near
				c.certificates.complete(ctx, result, c.Self.Get().Address, began)
				made = orderOf(result)
			}
		}
		heard, heardMore := c.heard.Watch()
		if made.Digest != "" {
			c.carryOut(s, result, made, heard)
		}
		// A stream of changes gets at most a third of a processor.
		if !watch.Wait(ctx, 2*time.Since(began)) || !watch.Wait(ctx, lookPeriod, append(slices.Clone(changes), heardMore)...) {
			return
		}
	}
}

func anyClosed(changes []<-chan struct{}) bool {
	return slices.ContainsFunc(changes, func(changed <-chan struct{}) bool {
		select {
		case <-changed:
			return true
		default:
			return false
		}
	})
}

func (c *controller) carryOut(s snapshot, result translate.Result, made order, heard map[cluster.NodeID]report) {
	settings := c.Registry().Cluster.Settings
	all := c.candidates(s, heard)
	chosen, next := chooseProxies(all, settings), &plan{order: made}
	for _, node := range all {
		next.known = append(next.known, node.id)
	}
	taken := map[string]netip.Addr{}
	for _, node := range chosen {
		next.proxies = append(next.proxies, node.id)
		maps.Copy(taken, heard[node.id].Taken)
	}
	c.plan.Set(next)
	c.writer.fronts.Set(frontsOf(s, result.Fronts, settings, chosen))

	if slices.ContainsFunc(chosen, func(node candidate) bool { return heard[node.id].Serves == made.Digest }) {
		c.certificates.order(result, time.Now())
	}
	told := newsOf(result)
	told.warnings = slices.Concat(told.warnings, nameWarnings(result, taken), c.certificates.warnings(result), c.addressWarnings(result, settings))
	slices.SortFunc(told.warnings, func(a, b kube.Warning) int {
		return cmp.Or(cmp.Compare(a.About.UID, b.About.UID), cmp.Compare(a.Message, b.Message))
	})
	c.writer.news.Set(told)
}

// candidates goes by the first front's EndpointSlice for a node that has not asked this leader yet.
func (c *controller) candidates(s snapshot, heard map[cluster.NodeID]report) (all []candidate) {
	var endpoints []discoveryv1.Endpoint
	for _, slice := range s.Slices {
		if slice.Namespace == cluster.IngressNamespace && isFront(slice.ObjectMeta) {
			endpoints = slice.Endpoints
		}
	}
	assignment, _ := c.Watch()
	for _, status := range c.NodeStatuses(c.Registry()) {
		if !status.Full || !status.Live() || !status.Address.Is4() {
			continue
		}
		node := candidate{id: status.ID, name: status.Name, address: status.Address, lan: status.LAN, takesTraffic: slices.Contains(s.takingTraffic, status.Name)}
		_, node.votes = assignment.MemberOn(status.ID)
		if sent, asked := heard[status.ID]; asked {
			node.runs, node.serves = sent.Has != "", sent.Serves != ""
		} else if i := slices.IndexFunc(endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.NodeName, "") == status.Name }); i >= 0 {
			node.runs, node.serves = true, ptr.Deref(endpoints[i].Conditions.Ready, false)
		} else {
			continue // It may run a release that has no proxy.
		}
		all = append(all, node)
	}
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Compare(a.name, b.name) })
	return all
}

func (c *controller) addressWarnings(result translate.Result, settings cluster.Settings) (all []kube.Warning) {
	waiting := map[int]time.Time{}
	for number, front := range result.Table.Fronts {
		if front.Address.IsValid() {
			continue
		}
		if waiting[number] = cmp.Or(c.waiting[number], time.Now()); time.Since(waiting[number]) > addressTime {
			for _, user := range result.Users[number] {
				all = append(all, kube.Warning{About: user, Reason: "NoAddress", Message: noAddress(number, settings)})
			}
		}
	}
	c.waiting = waiting
	return all
}
