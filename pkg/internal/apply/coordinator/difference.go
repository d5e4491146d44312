package coordinator

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// describe words what a change does to each machine. Machines for which a key changes alike share an entry.
func (t *term) describe(ctx context.Context, s, next revision.State, nodes []revision.Node) (api.ConfigPlan, error) {
	plan := api.ConfigPlan{Revision: s.Number, Changes: []api.ConfigChange{}, Changed: next.Number > s.Number}
	before, after := map[cluster.NodeID]keys.Digests{}, map[cluster.NodeID]keys.Digests{}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n revision.Node) bool { return !s.Knows(n.ID, n.Full) })
	for _, n := range nodes {
		before[n.ID], after[n.ID] = s.Effective(n.ID), next.Effective(n.ID)
	}
	for _, key := range keys.All {
		type pair struct{ before, after keys.Digest }
		var order []pair
		groups := map[pair][]revision.Node{}
		shared := pair{s.Shared[key.Name], next.Shared[key.Name]}
		if shared.before != shared.after {
			order = append(order, shared)
		}
		var keeping, workers []string
		for _, n := range nodes {
			p := pair{before[n.ID][key.Name], after[n.ID][key.Name]}
			if p.before != p.after {
				if groups[p] = append(groups[p], n); !slices.Contains(order, p) {
					order = append(order, p)
				}
			}
			if _, own := next.Machines[n.ID].Own[key.Name]; own {
				keeping = append(keeping, n.Name)
			} else if !key.Reaches(n.Full) && key.MayOwn(n.Full) {
				workers = append(workers, n.Name)
			}
		}
		for _, p := range order {
			change, err := t.describeChange(ctx, s, key, p.before, p.after, groups[p], after)
			if err != nil {
				return plan, err
			}
			change.Everywhere = len(groups[p]) == len(nodes) || key.Scope == config.Cluster && p == shared
			plan.Changes = append(plan.Changes, change)
		}
		if shared.before != shared.after && len(keeping) > 0 {
			plan.Notes = append(plan.Notes, fmt.Sprintf("%s does not change on %s, which has its own. To change that too, apply with --machine.", key.Name, strings.Join(keeping, ", ")))
		}
		if shared.before != shared.after && len(workers) > 0 {
			plan.Notes = append(plan.Notes, fmt.Sprintf("%s does not go to %s, since a worker token gets only the files that are applied with --machine.", key.Name, strings.Join(workers, ", ")))
		}
	}
	return plan, nil
}

func (t *term) describeChange(ctx context.Context, s revision.State, key keys.Key, from, to keys.Digest, nodes []revision.Node, after map[cluster.NodeID]keys.Digests) (api.ConfigChange, error) {
	change := api.ConfigChange{Key: key.Name, Machines: []string{}, AtOnce: key.IsSetting()}
	var seeds [2]*seed.Seed
	var lines [2][]string
	for i, digest := range []keys.Digest{from, to} {
		shown, parsed, err := t.shown(ctx, s, key, digest)
		if err != nil {
			return change, err
		}
		if seeds[i], lines[i] = parsed, linesOf("", shown); digest == "" {
			lines[i] = defaultLines(key)
		}
	}
	change.Removed, change.Added = without(lines[0], lines[1]), without(lines[1], lines[0])
	if len(change.Removed)+len(change.Added) == 0 {
		change.Removed, change.Added = lines[0], lines[1] // Only their order differs.
	}
	if key.Name == keys.Manifests {
		change.Deleted, change.Left = droppedObjects(seeds[0].Config.Manifests, seeds[1].Config.Manifests)
	}
	for _, chart := range seeds[0].Config.Charts {
		if !slices.ContainsFunc(seeds[1].Config.Charts, func(kept config.Chart) bool { return kept.Release() == chart.Release() }) {
			change.Left = append(change.Left, "Helm release "+chart.Release())
		}
	}
	for _, n := range nodes {
		// What a change needs also goes by the machine's role and flags.
		whole, err := t.seedOf(ctx, after[n.ID], append(flagKeys(), keys.Role)...)
		if err != nil {
			return change, err
		}
		changed := *seeds[1]
		changed.Config.Role, changed.Config.ExtraArgs = whole.Config.Role, whole.Config.ExtraArgs
		needs := key.Needs(seeds[0], &changed)
		if change.Machines = append(change.Machines, n.Name); needs.Reboot {
			change.Reboots = append(change.Reboots, n.Name)
		}
		change.Restarts = append(change.Restarts, without(needs.Restarts, change.Restarts)...)
	}
	return change, nil
}

// defaultLines shows a default that is something, and not merely nothing.
func defaultLines(key keys.Key) []string {
	var plain any
	if key.Name == keys.TrustedNetworks || json.Unmarshal(key.Default(), &plain) != nil || key.Scope != config.Cluster && key.Name != keys.Role || plain == "" {
		return nil
	}
	return linesOf("", plain)
}

// consequences says what a change to the cluster's settings does beyond the value.
func consequences(before, after cluster.Settings, voters int) (notes []string) {
	if after.ControlPlanes < min(before.ControlPlanes, voters) {
		notes = append(notes, fmt.Sprintf("%d of the %d voters become workers. The cluster then survives the loss of %d.", voters-after.ControlPlanes, voters, after.ControlPlanes/2))
	}
	if stopped := without(after.Disabled, before.Disabled); len(stopped) > 0 {
		notes = append(notes, "This stops "+strings.Join(stopped, " and ")+" on every node, and what needs that fails until you bring your own.")
	}
	if before.VIP.IsValid() && before.VIP != after.VIP {
		notes = append(notes, fmt.Sprintf("Nothing will answer at %s any more.", before.VIP))
	}
	return notes
}

func flagKeys() (names []string) {
	for _, key := range keys.All {
		if strings.HasPrefix(key.Name, flagsPrefix) {
			names = append(names, key.Name)
		}
	}
	return names
}

// linesOf gives a value one line for each of its parts, with the path to that.
func linesOf(path string, value any) (lines []string) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			lines = append(lines, linesOf(strings.TrimPrefix(path+"."+name, "."), value[name])...)
		}
		if len(value) == 0 && path != "" {
			lines = append(lines, path)
		}
	case []any:
		for _, item := range value {
			prefix := path
			if fields, is := item.(map[string]any); is && fields["name"] != nil {
				fields = maps.Clone(fields)
				prefix, item = fmt.Sprint(fields["name"]), fields
				delete(fields, "name")
			}
			lines = append(lines, linesOf(prefix, item)...)
		}
		if len(value) == 0 && path == "" {
			lines = append(lines, "[]")
		}
	default:
		lines = append(lines, strings.TrimPrefix(fmt.Sprintf("%s: %v", path, value), ": "))
	}
	return lines
}

// droppedObjects names those that manifests lose, by whether they are deleted for that.
func droppedObjects(before, after []string) (deleted, left []string) {
	var kept []kube.Ref
	for _, object := range objectsOf(after) {
		kept = append(kept, kube.RefOf(object))
	}
	for _, object := range objectsOf(before) {
		switch ref := kube.RefOf(object); {
		case slices.ContainsFunc(kept, ref.Same):
		case ref.MayHoldData():
			left = append(left, ref.String())
		default:
			deleted = append(deleted, ref.String())
		}
	}
	return deleted, left
}

func objectsOf(texts []string) (all []*unstructured.Unstructured) {
	for _, text := range texts {
		objects, _ := kube.Objects(strings.NewReader(text)) // What is unreadable makes no object.
		all = append(all, objects...)
	}
	return all
}
