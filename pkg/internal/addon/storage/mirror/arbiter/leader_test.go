package arbiter

import (
	"slices"
	"testing"
)

func inUseOnA() Record {
	return Record{User: "a", Copies: [2]Copy{{Folder: "a", Node: "a", Current: true, Made: true}, {Folder: "b", Node: "b", Current: true, Made: true}}}
}

func TestWherePodsMayGoOnceTheOtherCopyIsAlone(t *testing.T) {
	alone := Report{Folder: "b", Data: Present, State: State{Disk: UpToDate, Link: Searching}}
	connected := Report{Folder: "b", Data: Present, State: State{Disk: UpToDate, Link: Connected, PeerPrimary: true, PeerDisk: UpToDate}}
	for name, test := range map[string]struct {
		report Report
		other  Peer
		want   []string
	}{
		"after a hiccup":                   {alone, Peer{Silent: MoveAfter / 2, Pods: Movable}, []string{"a"}},
		"after a death":                    {alone, Peer{Silent: MoveAfter, Pods: Movable}, []string{"b"}},
		"when a pod has asked to stay":     {alone, Peer{Silent: MoveAfter, Pods: Pinned}, []string{"a"}},
		"when the pod was deleted already": {alone, Peer{Silent: MoveAfter, Pods: NoPods}, []string{"a", "b"}},
		"when only the leader has lost it": {connected, Peer{Silent: MoveAfter, Pods: Movable}, []string{"a"}},
		"after a removal":                  {connected, Peer{Removed: true}, []string{"b"}},
	} {
		if next, granted := Decide(inUseOnA(), test.report, test.other); granted || !slices.Equal(next.Homes(), test.want) {
			t.Errorf("%s: to %v, want %v", name, next.Homes(), test.want)
		}
	}
}

func TestAPodDoesNotWaitForTheCatchUpAfterACrash(t *testing.T) {
	v := View{Record: inUseOnA(), Folder: "a", Data: Present, Linked: true, Asked: true, State: State{Disk: UpToDate, Link: Connected, PeerDisk: Inconsistent}}
	if v.Record, v.Granted = Decide(v.Record, v.Report(), Peer{}); Next(v) != PromoteAlone {
		t.Errorf("the next step is %q", Next(v))
	}
}
