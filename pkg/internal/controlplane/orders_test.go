package controlplane

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
)

func TestWhichNodesMayGoDown(t *testing.T) {
	members := func(names string) (list []peer.Member) {
		for _, name := range strings.Fields(names) {
			list = append(list, voter(name))
		}
		return list
	}
	eligible := func(s *peer.Sighting) { s.Fitness.Role = cluster.RoleAuto }
	for name, test := range map[string]struct {
		node            peer.Sighting
		voters, staying string
		others          []peer.Sighting
		force           bool
		remove, reboot  string
	}{
		"a worker":                   {node: machine("w"), voters: "a b c", staying: "a"},
		"one of three":               {node: machine("a"), voters: "a b c", staying: "b c"},
		"one of three, another down": {node: machine("a"), voters: "a b c", staying: "b", force: true, remove: "bring back c", reboot: "bring back c"},
		"the dead one of three":      {node: machine("a", silentFor(time.Hour)), voters: "a b c", staying: "b c", reboot: "does not answer"},
		"one of five, another down":  {node: machine("a"), voters: "a b c d e", staying: "b c d"},
		"one of two":                 {node: machine("a"), voters: "a b", staying: "b", reboot: "add a machine"},
		"the only one":               {node: machine("a"), voters: "a", remove: "only voter", reboot: "--force"},
		"the only one, by force":     {node: machine("a"), voters: "a", force: true, remove: "only voter"},
		"the only one, with an heir": {node: machine("a"), voters: "a", others: []peer.Sighting{machine("b", eligible)}, reboot: "--force"},
		"the only one, with a worker seed beside it": {
			node: machine("a"), voters: "a", others: []peer.Sighting{machine("b", eligible, workerToken)}, remove: "only voter", reboot: "--force",
		},
	} {
		view := downView{peer.NodeOrder{Force: test.force}, test.node, append(test.others, test.node), members(test.voters), members(test.staying)}
		for order, check := range map[string]struct {
			err  error
			want string
		}{"remove": {checkRemoval(view), test.remove}, "reboot": {checkReboot(view), test.reboot}} {
			if (check.err == nil) != (check.want == "") || check.err != nil && !strings.Contains(check.err.Error(), check.want) {
				t.Errorf("%s %s: got %v, want %q", order, name, check.err, check.want)
			}
		}
	}
}

func TestARemovedNodeIsBuriedOnlyWithoutASeatAndStaysOut(t *testing.T) {
	leaver := arriving(oldID, "pi", "m1", true)
	registry := registryOf(leaver)
	registry.Nodes[0].Leaving = &datastore.Tombstone{ID: oldID, Name: "pi"}
	if buryDeparted(registry, []peer.Member{{Node: oldID}}).Alters(registry) {
		t.Error("it was buried while the quorum may need its etcd")
	}
	if admit(registry, leaver, nil).Alters(registry) {
		t.Error("its check-in undid the order")
	}

	change := buryDeparted(registry, nil)
	if len(change.Delete) != 1 || change.Delete[0] != oldID {
		t.Fatalf("the change is %+v", change)
	}
	registry = datastore.Registry{Cluster: change.Cluster}
	if err := leaver.check(registry); !errors.Is(err, peer.ErrRemoved) {
		t.Errorf("its check-in got %v", err)
	}
	if err := leaver.check(datastore.Registry{Cluster: resetRemoved(registry, "pi").Cluster}); !errors.Is(err, peer.ErrReset) {
		t.Errorf("after a reset its check-in got %v", err)
	}
	registry.Nodes = registryOf(arriving(newID, "pi", "m2", true)).Nodes
	if resetRemoved(registry, "pi").Alters(registry) {
		t.Error("a reset of its successor would wipe the removed machine")
	}
}

func TestOnlyAForcedResetWipesVolumes(t *testing.T) {
	node := peer.Sighting{Report: peer.Report{Name: "n", Volumes: []string{"pvc-1"}}}
	for order, refused := range map[peer.NodeOrder]bool{{Reset: true}: true, {Reset: true, Force: true}: false, {}: false} {
		if err := checkRemoval(downView{order: order, node: node}); (err != nil) != refused {
			t.Errorf("%+v: got %v", order, err)
		}
	}
}
