package admission

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/internal/wire/wiretest"
)

const (
	oldID = cluster.NodeID("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa")
	newID = cluster.NodeID("0123456789abcdef0123456789abcdef")
)

func arriving(id cluster.NodeID, hostname, mac string, full bool) Arrival {
	return Arrival{Report: wire.Report{ID: id, Hostname: hostname, Hardware: cluster.Hardware{MACs: []string{mac}}}, Full: full}
}

func registryOf(arrivals ...Arrival) datastore.Registry {
	registry := datastore.Registry{Cluster: datastore.ClusterRecord{ID: "one"}}
	for _, a := range arrivals {
		registry.Nodes = append(registry.Nodes, Admit(registry, a, nil).Put...)
	}
	return registry
}

func TestWhoGetsTheNameOfASilentNode(t *testing.T) {
	registry := registryOf(arriving(oldID, "pi", "m1", true))
	for name, test := range map[string]struct {
		arrival  Arrival
		want     string
		replaces bool
	}{
		"re-flashed":                {arriving(newID, "pi", "m1", true), "pi", true},
		"re-flashed, no hostname":   {arriving(newID, "", "m1", true), "pi", true},
		"re-flashed and renamed":    {arriving(newID, "attic", "m1", true), "attic", true},
		"its hostname on new board": {arriving(newID, "pi", "m2", true), "pi-0123", false},
		"a worker token":            {arriving(newID, "pi", "m1", false), "pi-0123", false},
		"a nameless newcomer":       {arriving(newID, "", "m2", true), "node-012345", false},
		"its card in a new board":   {arriving(oldID, "attic", "m2", true), "pi", false},
	} {
		var gone *datastore.NodeRecord
		if rival, contested := RivalOf(registry, test.arrival); contested {
			gone = &rival
		}
		change := Admit(registry, test.arrival, gone)
		if len(change.Put) != 1 || change.Put[0].Name != test.want || change.Put[0].Full != test.arrival.Full || slices.Contains(change.Delete, oldID) != test.replaces {
			t.Errorf("%s: got %+v, want the name %s", name, change, test.want)
		}
	}
}

func TestAKnownNodeIsContestedOnlyOnOtherHardware(t *testing.T) {
	known := arriving(oldID, "pi", "m1", true)
	registry := registryOf(known)
	if _, contested := RivalOf(registry, known); contested || Admit(registry, known, nil).Alters(registry) {
		t.Error("a repeated check-in is contested or writes to etcd")
	}
	if rival, contested := RivalOf(registry, arriving(oldID, "pi", "m2", true)); !contested || rival.ID != oldID {
		t.Error("a copy of the disk is not contested")
	}
}

func TestSuffixedNamesAreFreeAndValid(t *testing.T) {
	stem := strings.Repeat("x", 57)
	for want, taken := range map[string][]string{
		"pi-012345":    {"pi", "pi-0123"},
		stem + "-0123": {stem + ".yyyyy"},
	} {
		var registry datastore.Registry
		for _, name := range taken {
			registry.Nodes = append(registry.Nodes, datastore.NodeRecord{Name: name})
		}
		if got := freeName(registry, nil, arriving(newID, taken[0], "m", true)); got != want || !cluster.IsNodeName(got) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCheckRefusesWhatMustNotBeRegistered(t *testing.T) {
	if err := (Arrival{Report: wire.Report{ClusterID: "one", Hostname: "pi", Address: wiretest.IP("a")}}).Check(registryOf()); err != nil {
		t.Error(err)
	}
	for _, report := range []wire.Report{
		{ClusterID: "two"}, {Hostname: "system:admin"}, {Hostname: strings.Repeat("x", 64)}, {Address: netip.MustParseAddr("127.0.0.1")},
	} {
		if (Arrival{Report: report}).Check(registryOf()) == nil {
			t.Errorf("%+v is accepted", report)
		}
	}
}

func TestAnEdgeNodeHasAnAddressOfItsOwnForAsLongAsItIsOne(t *testing.T) {
	var registry datastore.Registry
	checkIn := func(id cluster.NodeID, role cluster.Role) string {
		a := Arrival{Report: wire.Report{ID: id, Address: netip.MustParseAddr("192.168.1.10"), Fitness: cluster.Fitness{Role: role}}}
		for _, record := range Admit(registry, a, nil).Put {
			registry.Nodes = append(slices.DeleteFunc(registry.Nodes, func(n datastore.NodeRecord) bool { return n.ID == id }), record)
		}
		record, _ := registry.Node(id)
		return record.Address.String()
	}
	got := []string{checkIn("a", cluster.RoleEdge), checkIn("b", cluster.RoleEdge), checkIn("a", cluster.RoleWorker), checkIn("b", cluster.RoleEdge)}
	if want := []string{"241.0.0.1", "241.0.0.2", "192.168.1.10", "241.0.0.2"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if claim := (Arrival{Report: wire.Report{ID: "c", Address: netip.MustParseAddr("241.0.0.2")}}); claim.Check(registry) == nil {
		t.Error("another node may claim that address")
	}
}

func TestAStaleLeaderAdmitsNobodyWhoKnowsBetter(t *testing.T) {
	ahead := Arrival{Report: wire.Report{ID: newID, ClusterID: "one", ClusterEpoch: cluster.Epoch{Generation: 4}}}
	if ahead.Check(registryOf()) == nil {
		t.Error("it was admitted")
	}
}

func TestAWorkerCannotSpoilAReflashByClaimingItsMAC(t *testing.T) {
	const squatter = cluster.NodeID("00000000000000000000000000000000")
	reflashed := arriving(newID, "", "m1", true)
	registry := registryOf(arriving(squatter, "mine", "m1", false), arriving(oldID, "", "m1", true))
	if rival, _ := RivalOf(registry, reflashed); rival.ID != oldID {
		t.Errorf("its predecessor is %+v", rival)
	}
	if rival, found := RivalOf(registryOf(arriving(squatter, "mine", "m1", false)), reflashed); found {
		t.Errorf("it would inherit %q, for which a worker has a certificate", rival.Name)
	}
}
