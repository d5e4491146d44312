package coordinator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// Apply plans the operator's change, and unless that is a dry run stores it. Any leader carries on from there.
func (c *Coordinator) Apply(ctx context.Context, _ rpc.Caller, body io.Reader) (plan api.ConfigPlan, _ error) {
	t, err := c.term()
	if err != nil {
		return plan, err
	}
	order, err := decode[revision.Order](body, largestMessage)
	if err != nil {
		return plan, err
	}
	defer rpc.Audit(ctx, func() (string, bool) {
		var names []string
		for _, change := range plan.Changes {
			names = append(names, change.Key)
		}
		return fmt.Sprintf("revision=%d machine=%s keys=%s", plan.Revision, order.Machine, strings.Join(slices.Compact(names), ",")), !order.DryRun
	})
	if plan, err = t.apply(ctx, order); err == nil && !order.DryRun {
		_ = t.step(ctx) // So that the status shows it at once. The loop tries again.
	}
	return plan, err
}

func (t *term) apply(ctx context.Context, order revision.Order) (plan api.ConfigPlan, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	registry, s, err := t.load()
	if err != nil {
		return plan, err
	}
	if err := checkMoment(order, s, registry); err != nil {
		return plan, err
	}
	defer t.lend(order.Values)()
	nodes := t.nodes(registry)
	next, notes, err := t.next(ctx, order, s, registry)
	if err != nil {
		return plan, err
	}
	if plan, err = t.describe(ctx, s, next, nodes); err != nil {
		return plan, err
	}
	wanted, err := t.seedOf(ctx, next.Shared, keys.Settings...)
	if err != nil {
		return plan, err
	}
	voters := len(slices.DeleteFunc(slices.Clone(nodes), func(n revision.Node) bool { return !n.Voter }))
	if plan.Notes = slices.Concat(notes, plan.Notes, consequences(registry.Cluster.Settings, keys.SettingsOf(wanted.Config), voters)); next.Number > s.Number {
		next = next.RollOut(s, nodes)
		if order.Undo {
			plan.Undoes = next.Last().Undoes
		} else {
			plan.Overwrites = describeRevisions(next, next.Overwritten(order.Base))
		}
	}
	if order.DryRun {
		return plan, nil
	}
	plan.Revision = next.Number
	return plan, t.commit(ctx, registry, s, next, order.Values, registry.Cluster.Queue)
}

func checkMoment(order revision.Order, s revision.State, registry datastore.Registry) error {
	switch upgrade := registry.Cluster.Rollout; {
	case s.Number == 0:
		return errors.New("the cluster has no configuration yet; try again in a moment")
	case order.Expect != 0 && order.Expect != s.Number:
		return rpc.BadRequest("%s has made revision %d since the difference was shown, so nothing was changed; run the command again", s.Last().Author, s.Number)
	case s.Rollout != nil && !order.Undo:
		return rpc.BadRequest("revision %d is still being rolled out; wait for that, or take it back with `nodeinit config undo`", s.Number)
	case upgrade.Active && upgrade.Halted == "":
		return rpc.BadRequest("the cluster is on its way to %s; wait for that", upgrade.Release.Version)
	}
	return nil
}

// next returns the state that an order leads to, and what of its seed is passed over.
func (t *term) next(ctx context.Context, order revision.Order, s revision.State, registry datastore.Registry) (_ revision.State, notes []string, _ error) {
	made := revision.Revision{Time: time.Now(), Author: health.Printable(fmt.Sprintf("%.100s", order.Author)), Machine: order.Machine}
	if order.Undo {
		last, found := s.Undoable()
		if !found {
			return s, nil, rpc.BadRequest("there is no revision to take back; `nodeinit config history` lists them")
		}
		return s.Undo(last, made), nil, nil
	}
	wanted, err := order.Values.Seed(&seed.Seed{})
	if err == nil {
		err = checkFounding(order, s.InitialNodes, registry.Cluster.Settings)
	}
	if err != nil {
		return s, nil, rpc.BadRequest("%v", err)
	}
	for _, key := range keys.All {
		if found := placeholder.Find(order.Values[key.Name]); found != nil {
			return s, nil, rpc.BadRequest("%s has %s, which only stands for a secret in `nodeinit config show`: write the real value", key.Name, found)
		}
	}
	digests := order.Values.Digests()
	if order.Machine != "" {
		return t.nextForMachine(ctx, order, wanted, s, registry, made)
	}
	if err := checkClusterKeys(wanted.Config, keys.Differing(s.Shared, digests), registry, t.self.Get()); err != nil {
		return s, nil, rpc.BadRequest("%v", err)
	}
	var own, leave []string
	if order.Hostname != "" {
		own = append(own, "hostname")
	}
	for _, key := range keys.All {
		if digests[key.Name] != "" && (key.Own || key.Name == keys.Network && wanted.Host.Network.ForOneMachine()) {
			own, leave = append(own, key.Name), append(leave, key.Name)
		}
	}
	if len(own) > 0 {
		notes = append(notes, "Left out, as being one machine's: "+strings.Join(own, ", ")+". Apply those with --machine.")
	}
	return s.ForAll(digests, leave, made), notes, nil
}

func (t *term) nextForMachine(ctx context.Context, order revision.Order, wanted *seed.Seed, s revision.State, registry datastore.Registry, made revision.Revision) (_ revision.State, notes []string, _ error) {
	record, err := machineNamed(order.Machine, s, registry)
	if err != nil {
		return s, nil, err
	}
	switch {
	case order.Hostname != "" && order.Hostname != record.Name && order.Hostname != record.Hostname:
		return s, nil, rpc.BadRequest("the seed's hostname is %s, and the machine is %s: name the right one, or run `nodeinit node rename %[2]s %[1]s` first", order.Hostname, record.Name)
	case !record.Full && wanted.Config.Role == config.RoleControlPlane:
		return s, nil, rpc.BadRequest("role: %s has a worker token, and cannot join the control plane: flash it with the full token", record.Name)
	}
	digests := order.Values.Digests()
	var leave, passed []string
	if !record.Full && wanted.Config.Role == config.RoleAuto {
		now, err := t.seedOf(ctx, s.Effective(record.ID), keys.Role)
		if err != nil {
			return s, nil, err
		}
		if now.Config.Role == config.RoleWorker {
			leave = []string{keys.Role} // Its token makes it one anyway.
		}
	}
	// The cluster's own files do not become a worker's by way of the cluster's seed.
	if !record.Full && digests[keys.Files] != "" && (digests[keys.Files] == s.Shared[keys.Files] || slices.Contains(s.Former[keys.Files], digests[keys.Files])) {
		leave, notes = append(leave, keys.Files), append(notes, "Left out, as being the control plane's: write_files. Give "+record.Name+" a seed with only its own.")
	}
	for _, key := range keys.All {
		if !key.MayOwn(record.Full) && digests[key.Name] != "" && digests[key.Name] != s.Shared[key.Name] {
			passed = append(passed, key.Name)
		}
	}
	if len(passed) > 0 {
		notes = append(notes, "Left out, as not being this machine's to have: "+strings.Join(passed, ", ")+". Apply those without --machine.")
	}
	return s.ForMachine(record.ID, digests, leave, made), notes, nil
}

func machineNamed(name string, s revision.State, registry datastore.Registry) (datastore.NodeRecord, error) {
	record, known := registry.Named(name)
	switch {
	case !known:
		return record, rpc.BadRequest("there is no node named %q; `nodeinit status` lists them", name)
	case !s.Knows(record.ID, record.Full):
		return record, rpc.BadRequest("%s has not said yet what its card holds; switch it on, and let it be upgraded", name)
	}
	return record, nil
}

// checkFounding refuses what cannot change. A key that is left out asks for nothing.
func checkFounding(order revision.Order, initialNodes int, settings cluster.Settings) error {
	if order.InitialNodes > 0 && initialNodes > 0 && order.InitialNodes != initialNodes {
		return fmt.Errorf("initialNodes cannot change after founding, and was %d: write that, or take it out. To add a machine, just switch it on", initialNodes)
	}
	if key, has := settings.ChangedRange(order.PodCIDR, order.ServiceCIDR); key != "" {
		return fmt.Errorf("%s cannot change after founding, since all that runs has its address from %s: write that, or take it out. For other ranges, found a new cluster and move the workloads there", key, has)
	}
	return nil
}

// checkClusterKeys holds the keys that change against what only the cluster knows.
func checkClusterKeys(wanted config.Config, changed []string, registry datastore.Registry, leader wire.Report) error {
	settings := registry.Cluster.Settings
	ranges := slices.Concat(settings.PodCIDR, settings.ServiceCIDR)
	for key, address := range map[string]netip.Addr{keys.VIP: wanted.VIP, keys.Ingress: wanted.Ingress.Address} {
		if !address.IsValid() || !slices.Contains(changed, key) {
			continue
		}
		if i := slices.IndexFunc(registry.Nodes, func(n datastore.NodeRecord) bool { return n.Address == address }); i >= 0 {
			return fmt.Errorf("%s: %s is the address of %s: use a free one", key, address, registry.Nodes[i].Name)
		}
		if !cluster.AnyContains(leader.LAN, address) {
			return fmt.Errorf("%s: %s is outside the voters' networks %v: use a free address there", key, address, leader.LAN)
		}
	}
	for _, pool := range wanted.LoadBalancer.Addresses {
		overlaps := func(p netip.Prefix) bool {
			return p.Contains(pool.First) || cluster.AddressRange(pool).Contains(p.Addr())
		}
		if i := slices.IndexFunc(ranges, overlaps); i >= 0 {
			return fmt.Errorf("loadBalancer: %s overlaps the cluster's own range %s: use free addresses of the machines' network", pool, ranges[i])
		}
	}
	if err := config.CheckArchives(wanted.Charts); err != nil && slices.Contains(changed, keys.Charts) {
		return fmt.Errorf("charts: %w", err)
	}
	for i, text := range wanted.Manifests {
		if _, err := kube.Objects(strings.NewReader(text)); err != nil && slices.Contains(changed, keys.Manifests) {
			return fmt.Errorf("manifests: item %d: %w", i+1, err)
		}
	}
	return nil
}
