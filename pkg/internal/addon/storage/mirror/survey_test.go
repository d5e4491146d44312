package mirror

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// pair is a volume that is in sync, and in use on a.
type pair struct {
	survey
	volume
}

func newPair() *pair {
	now := time.Now()
	p := &pair{survey: survey{now: now, began: now.Add(-time.Hour), nodes: map[string]machine{}, heard: map[string]hearing{}}}
	p.volume = volume{name: "pvc-1", bound: true, claim: corev1.ObjectReference{Namespace: "shop", Name: "db"}, record: arbiter.Record{User: "mirror-1~a"}}
	for i, name := range []string{"a", "b"} {
		p.nodes[name] = machine{PeerStatus: wire.PeerStatus{Report: wire.Report{ID: cluster.NodeID(name), Name: name}}, heard: now}
		p.record.Copies[i] = arbiter.Copy{Folder: "mirror-1~" + name, Node: name, NodeID: cluster.NodeID(name), Current: true, Made: true}
		p.says(name, arbiter.State{Primary: i == 0, Disk: arbiter.UpToDate, Link: arbiter.Connected, PeerDisk: arbiter.UpToDate})
	}
	return p
}

func (p *pair) says(node string, state arbiter.State) {
	folder := "mirror-1~" + node
	p.heard[folder] = p.heard[folder].after(message{Report: arbiter.Report{Folder: folder, Data: arbiter.Present, State: state}}, p.now)
}

func (p *pair) silence(node string) {
	m := p.nodes[node]
	m.LostAt, m.heard = p.now.Add(-time.Minute), p.now.Add(-time.Minute)
	p.nodes[node] = m
}

func (p *pair) leaveAAlone() {
	p.record.Copies[1].Current, p.record.SplitAt = false, 1800000000
	p.says("a", arbiter.State{Primary: true, Disk: arbiter.UpToDate, Link: arbiter.Searching})
	p.says("b", arbiter.State{Disk: arbiter.Consistent, Link: arbiter.Searching})
}

func TestWhatIsShownGuardedAndPromoted(t *testing.T) {
	for name, test := range map[string]struct {
		happens func(*pair)
		// kept are the nodes that must not go down, with "…" if that will pass. promotion is b's.
		state, why, kept, promotion string
	}{
		"nothing": {func(*pair) {}, "in-sync", "", "", "has a current copy that works"},
		"the other dies": {func(p *pair) {
			p.leaveAAlone()
			p.silence("b")
		}, "one-copy", "b does not answer", "a", "b does not answer"},
		"the user dies": {func(p *pair) {
			p.silence("a")
			p.says("b", arbiter.State{Disk: arbiter.UpToDate, Link: arbiter.Searching})
		}, "one-copy", "a does not answer", "b", "has a current copy that works"},
		"the other is removed, and the record does not know yet": {func(p *pair) {
			delete(p.nodes, "b")
			p.says("a", arbiter.State{Disk: arbiter.UpToDate, Link: arbiter.Searching})
		}, "one-copy", "b has left the cluster", "a", "b does not answer"},
		"the other catches up": {func(p *pair) {
			p.leaveAAlone()
			for _, behind := range []int64{400, 100} {
				p.says("a", arbiter.State{Primary: true, Disk: arbiter.UpToDate, Link: arbiter.Connected, PeerDisk: arbiter.Inconsistent, Behind: behind})
			}
			p.says("b", arbiter.State{Disk: arbiter.Inconsistent, Link: arbiter.Connected})
		}, "catching-up:75%", "is outdated", "a…", "no whole file system"},
		"the last current copy dies": {func(p *pair) {
			p.leaveAAlone()
			p.silence("a")
		}, "unavailable", "a does not answer; the copy on b is outdated", "a", "all that was written on a since 2027-01-15 08:00:00 UTC"},
		"etcd is restored, and one is gone": {func(p *pair) {
			p.epoch++
			p.silence("a")
		}, "unavailable", "etcd was restored", "b", "whatever was written on a"},
		"the outdated copy is not attached, and half copied": {func(p *pair) {
			p.leaveAAlone()
			p.silence("a")
			p.says("b", arbiter.State{})
		}, "unavailable", "is out of use", "a", "no whole file system"},
		"a new leader has heard neither": {func(p *pair) { p.began, p.heard = p.now, nil }, "starting", "does not report", "a…b…", "b does not answer"},
	} {
		p := newPair()
		test.happens(p)
		if m := p.describe(p.volume); m.Summary() != test.state || !strings.Contains(m.Why, test.why) {
			t.Errorf("%s: it is %s (%s), want %s (%s)", name, m.Summary(), m.Why, test.state, test.why)
		}
		kept, duties := "", p.duties([]volume{p.volume})
		for _, node := range []cluster.NodeID{"a", "b"} {
			if duties[node].LastCopy != "" {
				kept += string(node) + map[bool]string{true: "…"}[duties[node].Passing]
			}
		}
		if kept != test.kept {
			t.Errorf("%s: %q must stay up, want %q", name, kept, test.kept)
		}
		if got := fmt.Sprint(p.checkPromotion(p.volume, "b")); !strings.Contains(got, test.promotion) {
			t.Errorf("%s: a promotion says %q, want %q", name, got, test.promotion)
		}
	}
}

func TestACopyFollowsARenameAndAFlashing(t *testing.T) {
	p := newPair()
	renamed, flashed := p.nodes["a"], p.nodes["b"]
	renamed.Name, flashed.ID, flashed.Full = "c", "new", true
	p.nodes = map[string]machine{"c": renamed, "b": flashed}
	r := p.follow(p.record)
	if got := fmt.Sprintf("%s %s %s %d", r.Homes(), r.Copies[0].NodeID, r.Copies[1].NodeID, r.Serial); got != "[c] a new 1" || p.follow(r) != r {
		t.Errorf("got %s", got)
	}
	flashed.Full = false
	if p.nodes["b"] = flashed; !p.isRemoved(p.record.Copies[1]) {
		t.Error("a machine with a worker's token has got a copy by its name")
	}
}

func TestACopyIsReplacedOnlyAfterTheOtherHasWaitedForIt(t *testing.T) {
	p := newPair()
	searching := arbiter.State{Disk: arbiter.Consistent, Link: arbiter.Searching}
	p.pods = map[string]arbiter.Pods{"mirror-1~b": arbiter.NoPods}
	p.now = p.now.Add(time.Hour) // a was off for so long.
	for waited := time.Duration(0); waited <= arbiter.ReplaceAfter; waited += freshFor / 2 {
		p.says("a", searching)
		if got := arbiter.WantsNewPeer(p.record, p.heard["mirror-1~a"].Report, p.peerOf(p.record, "mirror-1~a")); got != (waited == arbiter.ReplaceAfter) {
			t.Fatalf("after %s: %t", waited, got)
		}
		p.now = p.now.Add(freshFor / 2)
	}
}

func TestTheSecondCopyGoesWhereItIsOfMostUse(t *testing.T) {
	node := func(name, arch string, room int64) candidate {
		return candidate{machine: machine{PeerStatus: wire.PeerStatus{Report: wire.Report{Name: name, Arch: arch}}}, room: room}
	}
	full, familiar := node("full", "arm64", 0), node("familiar", "amd64", 1)
	full.unfit, familiar.familiar = "it has too little room", true
	for want, all := range map[string][]candidate{
		"roomy":                          {node("tight", "arm64", 1), node("roomy", "arm64", 2), full},
		"alike":                          {node("roomy", "amd64", 9), node("alike", "arm64", 1)},
		"familiar":                       {node("roomy", "arm64", 9), familiar},
		"(full: it has too little room)": {full},
		"has no other machine":           nil,
	} {
		if got, err := chooseSecond(node("first", "arm64", 0).machine, all); got.Name != want && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %q, %v; want %s", got.Name, err, want)
		}
	}
}
