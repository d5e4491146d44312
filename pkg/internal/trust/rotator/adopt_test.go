package rotator

import (
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// registryIn has a and b with the full token, and the worker w.
func registryIn(s rotation.State) datastore.Registry {
	return datastore.Registry{
		Nodes: []datastore.NodeRecord{{ID: "a", Name: "pi-a", Full: true}, {ID: "b", Name: "pi-b", Full: true}, {ID: "w", Name: "pi-w"}},
		Trust: datastore.TrustRecord{Rotation: s},
	}
}

func second(phase pki.Phase) pki.Standing { return pki.Standing{Token: "t2", Count: 3, Phase: phase} }

func TestTheRecordComesUpToTheLeadersTokens(t *testing.T) {
	var (
		first    = rotation.State{Token: "t1", Count: 2, Issuer: "t1"}
		begun    = rotation.State{Token: "t2", Count: 3, Step: rotation.Trust, Issuer: "t1", Unswept: true}
		sweeping = rotation.State{Token: "t2", Count: 3, Step: rotation.Sweep, Issuer: "t2", Unswept: true}
		founded  = pki.Standing{Token: "t0", Count: 1, Phase: pki.Alone}
	)
	for name, test := range map[string]struct {
		record, want rotation.State
		own          own
	}{
		"never rotated":              {own: own{Standing: founded, founded: true}},
		"in mid-rotation":            {begun, begun, own{Standing: second(pki.Trusted)}},
		"a leader without the token": {begun, begun, own{Standing: pki.Standing{Token: "t1", Count: 2, Phase: pki.Alone}}},
		"a record that is behind":    {first, sweeping, own{Standing: second(pki.Alone), ahead: true}},
		"a backup from before any":   {rotation.State{}, sweeping, own{Standing: second(pki.Alone), restored: 1}},
		"a backup from the middle":   {begun, sweeping, own{Standing: second(pki.Alone), restored: 1}},
		"a backup of one given up":   {begun, rotation.State{}, own{Standing: founded, founded: true, restored: 1}},
		"a backup that awaits a node which has come since": {
			rotation.State{Token: "t2", Count: 3, Awaited: wire.Awaited{"w": false}}, rotation.State{Token: "t2", Count: 3},
			own{Standing: second(pki.Alone), restored: 1},
		},
		"a restore in mid-rotation": {
			first, rotation.State{Token: "t2", Count: 3, Step: rotation.Sign, Issuer: "t1", Unswept: true, Awaited: wire.Awaited{"a": true, "b": true, "w": false, "later": true}},
			own{Standing: second(pki.Signing), restored: 1, ahead: true, stored: datadir.Tokens{Awaited: wire.Awaited{"later": true}}},
		},
	} {
		r := registryIn(test.record)
		r = r.After(adopt(r, test.own))
		if !reflect.DeepEqual(r.Trust.Rotation, test.want) || r.Trust.Restored != test.own.restored {
			t.Errorf("%s: got %+v, want %+v", name, r.Trust, test.want)
		}
	}
}

func TestARestoreIsAdoptedOnce(t *testing.T) {
	r := registryIn(rotation.State{Token: "t2", Count: 3, Step: rotation.Renew})
	r.Trust.Restored = 4
	if change := adopt(r, own{Standing: second(pki.Signing), restored: 4}); change.Alters(r) {
		t.Errorf("got %+v", change.Trust)
	}
}

func TestATheftKeepsOnlyTheConfirmedNodesAndIsAdoptedOnce(t *testing.T) {
	o := own{Standing: second(pki.Alone), stored: datadir.Tokens{Confirmed: []cluster.NodeID{"a", "w"}}}
	r := registryIn(rotation.State{Token: "the thief's", Count: 9, Step: rotation.Sign, Turn: "b", Awaited: wire.Awaited{"b": true}})
	r = r.After(adopt(r, o))
	want := rotation.State{Token: "t2", Count: 3, Step: rotation.Sweep, Issuer: "t2", Unswept: true, Awaited: wire.Awaited{"a": true, "w": false}}
	if !reflect.DeepEqual(r.Trust.Rotation, want) {
		t.Errorf("got %+v", r.Trust.Rotation)
	}
	for _, record := range r.Nodes {
		if (record.Leaving != nil) != (record.ID == "b") {
			t.Errorf("%s is leaving with %+v", record.Name, record.Leaving)
		}
	}

	// A voter that went off before it heard of that still has the order, and may lead during the next rotation.
	r.Nodes = append(r.Nodes, datastore.NodeRecord{ID: "later"})
	for _, r.Trust.Rotation = range []rotation.State{want, {Token: "t3", Count: 4, Step: rotation.Trust}} {
		if change := adopt(r, o); change.Alters(r) {
			t.Errorf("in %+v: got %+v, and %+v", r.Trust.Rotation, change.Trust.Rotation, change.Put)
		}
	}
}

// A thief can have joined more nodes than one transaction takes.
func TestATheftRemovesEveryUnconfirmedNodeHoweverMany(t *testing.T) {
	o := own{Standing: second(pki.Alone), stored: datadir.Tokens{Confirmed: []cluster.NodeID{"a", "b", "w"}}}
	for _, planted := range []int{mostRemovals - 1, mostRemovals, 2*mostRemovals + 50} {
		r := registryIn(rotation.State{})
		for i := range planted {
			r.Nodes = append(r.Nodes, datastore.NodeRecord{ID: cluster.NodeID(strconv.Itoa(i))})
		}
		for more := true; more; {
			change := adopt(r, o)
			if r, more = r.After(change), isFull(change); len(change.Put) > mostRemovals {
				t.Fatalf("%d records in one change", len(change.Put))
			}
		}
		staying := slices.DeleteFunc(r.Nodes, func(n datastore.NodeRecord) bool { return n.Leaving != nil })
		if len(staying) != 3 || r.Trust.AfterTheft != "t2" {
			t.Errorf("with %d planted, %d nodes stay, and the record has %+v", planted, len(staying), r.Trust)
		}
	}
}

func TestTheFormerTokensAreKeptUnderTheLastTwo(t *testing.T) {
	r := registryIn(rotation.State{})
	for i, token := range []pki.TokenID{"t1", "t2", "t3", "t3"} {
		trust := r.Trust
		trust.Rotation.Token = token
		r = r.After(withFormer(r, datastore.Change{Trust: &trust}, []byte{byte(i)}))
	}
	if !reflect.DeepEqual(r.Trust.Former, [][]byte{{1}, {2}}) {
		t.Errorf("got %v", r.Trust.Former)
	}
}

func TestWhomABackupForgotIsShutOutAgainUnlessItIsAMember(t *testing.T) {
	r := registryIn(rotation.State{})
	r.Trust.Cutoffs = map[string]cluster.Cutoff{"kim": {Serial: 9}, "lee": {Serial: 1}}
	known := cluster.Revocations{
		Holders: map[string]cluster.Cutoff{"kim": {Serial: 5}, "lee": {Serial: 7}},
		Nodes:   map[cluster.NodeID]string{"a": "pi-a", "w": "pi-w", "later": "pi-l"},
	}
	assignment := wire.Assignment{Members: []wire.Member{{Node: "a"}}}
	change := recall(r, known, assignment)
	r = r.After(change)
	want := cluster.Revocations{
		Holders: map[string]cluster.Cutoff{"kim": {Serial: 9}, "lee": {Serial: 7}},
		Nodes:   map[cluster.NodeID]string{"w": "pi-w", "later": "pi-l"},
	}
	if got := r.Revocations(); !reflect.DeepEqual(got, want) || !slices.Equal(change.Delete, []cluster.NodeID{"w"}) {
		t.Errorf("got %+v, and it deletes %v", got, change.Delete)
	}
	if again := recall(r, known, assignment); again.Alters(r) {
		t.Errorf("a second time: %+v", again)
	}
}
