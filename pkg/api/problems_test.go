package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// node takes conditions as "Code" or "Code=cause".
func node(name string, conditions ...string) api.Node {
	n := api.Node{Name: name, ID: "id-" + name, MayVote: true}
	for _, text := range conditions {
		code, cause, _ := strings.Cut(text, "=")
		n.Conditions = append(n.Conditions, api.Condition{Code: code, Cause: cause})
	}
	return n
}

func ordered(n api.Node, action api.NodeAction) api.Node {
	n.Order = &api.Order{Action: action, Stage: "down"}
	return n
}

func voter(n api.Node) api.Node {
	n.Voter = true
	return n
}

func led(nodes ...api.Node) api.Status { return api.Status{Leader: nodes[0].Name, Nodes: nodes} }

func upgrading(status api.Status, step string) api.Status {
	status.Upgrade = &api.Upgrade{Nodes: []api.NodeUpgrade{{Name: "b", Step: step}}}
	return status
}

func TestOneCauseIsOneProblem(t *testing.T) {
	const down = "VoterDown=etcd is down on b: 2 of 3 voters are up"
	for _, c := range []struct {
		name   string
		status api.Status
		want   string
	}{
		{"all is well", led(node("a"), node("b")), ""},
		{"a dead voter", led(node("a", down, "NoSpare", "MirrorDegraded=x: b does not answer", "BackupFailing=cannot back up x: ask b: no", "BackupOld"), node("b", "NodeSilent")),
			"NodeSilent[b]+VoterDown+NoSpare+MirrorDegraded+BackupFailing+BackupOld"},
		{"a machine that has long been off hides nothing else", led(node("a", down, "BackupOld"), node("b"), node("bb", "NodeSilent")), "NodeSilent[bb] VoterDown[] BackupOld[]"},
		{"a full disk", led(node("a", down), node("b", "DiskFull", "EtcdFailing", "APIServerNotReady", "DiskFilling", "DiskWorn")),
			"DiskFull[b]+VoterDown+EtcdFailing+APIServerNotReady+DiskFilling DiskWorn[b]"},
		{"one bucket for all", led(node("a", "BackupFailing"), node("b", "BackupFailing")), "BackupFailing[a b]"},
		{"two add-ons", led(node("a", "AddonFailing=x fails: 1", "AddonFailing=y fails: 1"), node("b", "AddonFailing=x fails: 2")), "AddonFailing[a b] AddonFailing[a]"},
		{"no quorum", api.Status{Nodes: []api.Node{node("a", "NodeSilent"), node("b", "NodeSilent"), node("c", "NoQuorum")}}, "NoQuorum[]+NodeSilent+NodeSilent"},
		{"a reboot", led(node("a", down), ordered(node("b", "NodeSilent"), api.Reboot)), "NodeSilent[b]+VoterDown(planned)"},
		{"a reboot excuses no worn disk", led(node("a"), ordered(node("b", "DiskWorn"), api.Reboot)), "DiskWorn[b]"},
		{"a shutdown", led(node("a"), ordered(node("b", "NodeSilent"), api.Shutdown)), "NodeSilent[b](planned)(off)"},
		{"a shutdown excuses no lost volume", led(node("a", down, "MirrorUnavailable=b does not answer"), ordered(node("b", "NodeSilent"), api.Shutdown)),
			"MirrorUnavailable[] NodeSilent[b]+VoterDown(planned)(off)"},
		{"a shutdown of all", led(api.Node{Name: "a", Order: &api.Order{ForAll: true}}, node("b", "NodeSilent")), "NodeSilent[b](planned)"},
		{"a shutdown of the leader alone", led(ordered(node("a"), api.Shutdown), node("b", "NodeSilent")), "NodeSilent[b]"},
		{"a reboot that does not end", led(node("a"), api.Node{Name: "b", Order: &api.Order{Stage: "down", Overdue: true}, Conditions: []api.Condition{{Code: "NodeSilent"}}}), "NodeSilent[b]"},
		{"one node that finds no leader", led(node("a"), node("b", "NoQuorum")), "NoQuorum[b]"},
		{"the only API server", led(voter(node("a", "APIUnreachable", "APIServerNotReady")), node("b", "APIUnreachable")), "APIServerNotReady[a]+APIUnreachable"},
		{"volumes and objects", led(node("a", "BackupFailing=cannot back up x"), node("b", "BackupFailing=cannot keep backups")), "BackupFailing[a] BackupFailing[b]"},
		{"its turn in an upgrade", upgrading(led(node("a"), node("b", "NodeSilent")), "rebooting"), "NodeSilent[b](planned)"},
		{"a death before its turn", upgrading(led(node("a"), node("b", "NodeSilent")), "waiting"), "NodeSilent[b]"},
	} {
		var got []string
		for _, p := range c.status.Problems() {
			text := p.Code + fmt.Sprint(p.Nodes)
			for _, consequence := range p.Consequences {
				text += "+" + consequence.Code
			}
			got = append(got, text+map[bool]string{true: "(planned)"}[p.Planned]+map[bool]string{true: "(off)"}[p.Off])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
