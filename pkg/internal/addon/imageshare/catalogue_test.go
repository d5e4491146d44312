package imageshare

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const app = "example.net/app:1"

func content(text string) ocispec.Descriptor {
	return ocispec.Descriptor{Digest: digest.FromString(text)}
}

func machine(number byte, arch string, full bool) wire.PeerStatus {
	name := fmt.Sprint("n", number)
	return wire.PeerStatus{Full: full, Report: wire.Report{ID: cluster.NodeID(name), Name: name, Arch: arch, Address: netip.AddrFrom4([4]byte{10, 0, 0, number})}}
}

func imported(kind platform.Platform, text string) wire.ImageRecord {
	return wire.ImageRecord{Name: app, Imported: true, Targets: map[platform.Platform]ocispec.Descriptor{kind: content(text)}}
}

func TestEveryNodeIsBroughtToTheClustersImports(t *testing.T) {
	c, pc, pi := newCatalogue(), machine(1, "amd64", false), machine(2, "arm64", false)
	expect := func(when string, node wire.PeerStatus, want string) {
		t.Helper()
		if got := fmt.Sprint(c.differences(node)); got != want {
			t.Errorf("%s: %s is to fetch and remove %s, want %s", when, node.Arch, got, want)
		}
	}
	const fetch, remove, nothing = "{[" + app + "] []}", "{[] [" + app + "]}", "{[] []}"
	c.imports[app] = c.merged(imported("linux/amd64", "one"))
	expect("a new node", pc, fetch)
	expect("another platform", pi, nothing)
	c.held[pc.ID] = []wire.HeldImage{{Name: app, Target: content("one")}}
	expect("the same content with no pin", pc, fetch)
	c.held[pc.ID][0].Imported = true
	c.imports[app] = c.merged(imported("linux/arm64", "for a Pi"))
	expect("an archive for another platform", pc, nothing)
	expect("an archive for it", pi, fetch)
	c.imports[app] = c.merged(imported("linux/amd64", "two"))
	expect("an import that it missed", pc, fetch)
	c.imports[app] = c.merged(wire.ImageRecord{Name: app, Removed: 1})
	expect("a removal that it missed", pc, remove)
	expect("a removal", pi, nothing)
}

func TestOnlyAHolderOfTheFullTokenGivesANameItsMeaning(t *testing.T) {
	for what, test := range map[string]struct {
		full   bool
		record wire.ImageRecord
		want   int
	}{
		"an import from before there were records": {true, wire.ImageRecord{}, 1},
		"the same on a worker":                     {false, wire.ImageRecord{}, 0},
		"an older content":                         {true, imported("linux/amd64", "newer"), 0},
		"one that was removed":                     {true, wire.ImageRecord{Removed: 1}, 0},
	} {
		c, node := newCatalogue(), machine(1, "amd64", test.full)
		c.imports[app], c.held[node.ID] = test.record, []wire.HeldImage{{Name: app, Target: content("its own"), Imported: true}}
		if got := c.unrecorded(node); len(got) != test.want {
			t.Errorf("%s: it records %v", what, got)
		}
	}
}

func TestTheLikeliestHoldersComeFirst(t *testing.T) {
	c := newCatalogue()
	c.imports[app] = imported("linux/amd64", "one")
	var nodes []wire.PeerStatus
	for i, held := range []struct{ arch, name, content string }{
		{"amd64", app, "one"}, // It asks.
		{"arm64", app, "for a Pi"}, {"amd64", "example.net/app:0", "zero"}, {"amd64", app, "one"}, {"amd64", "example.net/apple:1", "one"},
		{"amd64", app, "one"}, // It is off.
		{"amd64", app, "one"}, // It is at the edge.
	} {
		nodes = append(nodes, machine(byte(i), held.arch, true))
		c.held[nodes[i].ID] = []wire.HeldImage{{Name: held.name, Target: content(held.content)}}
	}
	nodes[5].LostAt, nodes[6].Fitness.Role = time.Now(), cluster.RoleEdge
	if got := fmt.Sprint(c.whereabouts(app, nodes[0], nodes).Holders); got != "[10.0.0.3 10.0.0.2 10.0.0.1]" {
		t.Errorf("got %s", got)
	}
	if got := fmt.Sprint(c.shared(nodes)[0].Holders); got != "map[linux/amd64:[n0 n3 n6]]" {
		t.Errorf("it is shared by %s", got)
	}
}

func TestARecordOfAPullGoesOnlyOnceEveryNodeHasSaidThatItLacksIt(t *testing.T) {
	c, nodes := newCatalogue(), []wire.PeerStatus{machine(1, "amd64", true), machine(2, "amd64", true)}
	c.pulls[app], c.held["n1"] = wire.ImageRecord{Name: app}, nil
	if got := c.obsolete(nodes); len(got) > 0 {
		t.Errorf("while a node is off, %v goes", got)
	}
	if c.held["n2"] = nil; len(c.obsolete(nodes)) != 1 {
		t.Error("it stays for good")
	}
}
