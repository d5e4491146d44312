package imageshare

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// maxHolders is how many nodes are asked for a blob.
	maxHolders = 8
	// maxRemovals is how many removed imports are remembered for the nodes that are off.
	maxRemovals = 500
)

// catalogue is what the leader knows. Its methods only decide.
type catalogue struct {
	// imports and pulls are the records, by name.
	imports, pulls map[string]wire.ImageRecord
	// held is each node's own word, which counts for where to look and for nothing else.
	held map[cluster.NodeID][]wire.HeldImage
}

func newCatalogue() catalogue {
	return catalogue{imports: map[string]wire.ImageRecord{}, pulls: map[string]wire.ImageRecord{}, held: map[cluster.NodeID][]wire.HeldImage{}}
}

func (c catalogue) recordsLike(record wire.ImageRecord) map[string]wire.ImageRecord {
	if record.Imported {
		return c.imports
	}
	return c.pulls
}

func platformOf(node wire.PeerStatus) platform.Platform { return platform.Of("linux", node.Arch) }

// merged keeps the platforms that an archive lacks, as their nodes do.
func (c catalogue) merged(record wire.ImageRecord) wire.ImageRecord {
	if record.Removed != 0 {
		return wire.ImageRecord{Name: record.Name, Imported: true, Removed: record.Removed}
	}
	targets := map[platform.Platform]ocispec.Descriptor{}
	maps.Copy(targets, c.imports[record.Name].Targets)
	maps.Copy(targets, record.Targets)
	return wire.ImageRecord{Name: record.Name, Imported: true, Targets: targets}
}

// unrecorded returns the imports that only the node knows of, as after an upgrade or the restore of an older backup.
func (c catalogue) unrecorded(node wire.PeerStatus) (records []wire.ImageRecord) {
	for _, image := range c.held[node.ID] {
		record := c.imports[image.Name]
		if _, recorded := record.Targets[platformOf(node)]; node.Full && image.Imported && !recorded && record.Removed == 0 {
			records = append(records, c.merged(wire.ImageRecord{Name: image.Name, Targets: map[platform.Platform]ocispec.Descriptor{platformOf(node): image.Target}}))
		}
	}
	return records
}

// differences returns what a node must do to have the cluster's imports.
func (c catalogue) differences(node wire.PeerStatus) (answer syncAnswer) {
	own := map[string]wire.HeldImage{}
	for _, image := range c.held[node.ID] {
		if image.Imported {
			own[image.Name] = image
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.imports)) {
		image, has := own[name]
		target, wanted := c.imports[name].Targets[platformOf(node)]
		if has && c.imports[name].Removed != 0 {
			answer.Remove = append(answer.Remove, name)
		} else if wanted && image.Target.Digest != target.Digest {
			answer.Fetch = append(answer.Fetch, name)
		}
	}
	return answer
}

// recordOf prefers an import. A digest is answered by any pulled tag of its repository that has it.
func (c catalogue) recordOf(name string, node platform.Platform) wire.ImageRecord {
	if _, has := c.imports[name].Targets[node]; has {
		return c.imports[name]
	}
	if repository, pinned, byDigest := strings.Cut(name, "@"); byDigest {
		for _, record := range c.pulls {
			if record.Targets[node].Digest.String() == pinned && registry.Repository(record.Name) == repository {
				return record
			}
		}
	}
	return c.pulls[name]
}

// serves is false of a node that others cannot call.
func serves(node wire.PeerStatus) bool { return node.Live() && !node.IsEdge() }

// whereabouts shuffles the nodes that are as likely as each other, to spread the load.
func (c catalogue) whereabouts(name string, asker wire.PeerStatus, nodes []wire.PeerStatus) wire.ImageWhereabouts {
	found, repository := wire.ImageWhereabouts{Record: c.recordOf(name, platformOf(asker))}, registry.Repository(name)
	likelihood := map[cluster.NodeID]int{}
	for _, node := range nodes {
		for _, image := range c.held[node.ID] {
			rest, related := strings.CutPrefix(image.Name, repository)
			if !related || !strings.HasPrefix(rest, ":") && !strings.HasPrefix(rest, "@") || node.ID == asker.ID || !serves(node) {
				continue
			}
			score := 1
			for weight, holds := range map[int]bool{4: node.Arch == asker.Arch, 2: found.Record.Is(platformOf(asker), image.Target.Digest), 1: image.Name == name} {
				if holds {
					score += weight
				}
			}
			likelihood[node.ID] = max(likelihood[node.ID], score)
		}
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node wire.PeerStatus) bool { return likelihood[node.ID] == 0 })
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	slices.SortStableFunc(nodes, func(a, b wire.PeerStatus) int { return cmp.Compare(likelihood[b.ID], likelihood[a.ID]) })
	for _, node := range nodes[:min(len(nodes), maxHolders)] {
		found.Holders = append(found.Holders, node.Address)
	}
	return found
}

// unverified returns the pulled images that no record vouches for, each once.
func (c catalogue) unverified(nodes []wire.PeerStatus) (images []wire.HeldImage) {
	seen := map[string]bool{}
	for _, node := range nodes {
		for _, image := range c.held[node.ID] {
			if !image.Imported && !seen[keyOf(image)] && !c.pulls[image.Name].Is(platformOf(node), image.Target.Digest) {
				seen[keyOf(image)], images = true, append(images, image)
			}
		}
	}
	return images
}

func keyOf(image wire.HeldImage) string { return image.Name + " " + image.Target.Digest.String() }

// obsolete returns the records of pulled images that no node has any more, and the oldest removals.
func (c catalogue) obsolete(nodes []wire.PeerStatus) []wire.ImageRecord {
	removals := slices.DeleteFunc(slices.Collect(maps.Values(c.imports)), func(r wire.ImageRecord) bool { return r.Removed == 0 })
	slices.SortFunc(removals, func(a, b wire.ImageRecord) int { return cmp.Compare(a.Removed, b.Removed) })
	old := removals[:max(0, len(removals)-maxRemovals)]
	unheld := maps.Clone(c.pulls)
	for _, node := range nodes {
		held, reported := c.held[node.ID]
		if !reported {
			return old
		}
		for _, image := range held {
			delete(unheld, image.Name)
		}
	}
	return slices.AppendSeq(old, maps.Values(unheld))
}

// shared is never nil. Imports come first.
func (c catalogue) shared(nodes []wire.PeerStatus) []wire.SharedImage {
	all := []wire.SharedImage{}
	for _, records := range []map[string]wire.ImageRecord{c.imports, c.pulls} {
		holders := map[string]map[platform.Platform][]string{}
		for _, name := range slices.Sorted(maps.Keys(records)) {
			if records[name].Removed == 0 {
				holders[name] = map[platform.Platform][]string{}
				all = append(all, wire.SharedImage{ImageRecord: records[name], Holders: holders[name]})
			}
		}
		for _, node := range nodes {
			for _, image := range c.held[node.ID] {
				if kind := platformOf(node); node.Live() && records[image.Name].Is(kind, image.Target.Digest) {
					holders[image.Name][kind] = append(holders[image.Name][kind], node.Name)
				}
			}
		}
	}
	return all
}

// listing has a line for each content of each name, and one for an import that no node has.
func (c catalogue) listing(nodes []wire.PeerStatus) []api.ListedImage {
	lines := map[string]api.ListedImage{}
	note := func(image wire.HeldImage, holders ...string) {
		line := lines[keyOf(image)]
		line.Name, line.Digest, line.Imported = image.Name, image.Target.Digest.String(), line.Imported || image.Imported
		line.Nodes = append(append([]string{}, line.Nodes...), holders...)
		lines[keyOf(image)] = line
	}
	for _, record := range c.imports {
		for _, target := range record.Targets {
			note(wire.HeldImage{Name: record.Name, Target: target, Imported: true})
		}
	}
	for _, node := range nodes {
		for _, image := range c.held[node.ID] {
			if node.Live() {
				note(image, node.Name)
			}
		}
	}
	all := []api.ListedImage{}
	for _, key := range slices.Sorted(maps.Keys(lines)) {
		all = append(all, lines[key])
	}
	return all
}
