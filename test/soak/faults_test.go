//go:build faults && linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	daemonUnit    = "nodeinit.service"
	etcdUnit      = "nodeinit-etcd.service"
	apiServerUnit = "kube-apiserver.service"
	nodeDir       = "/var/lib/nodeinit/node"
	// corruptMark goes wherever the corrupt files go.
	corruptMark = nodeDir + "/etcd/corrupted-by-soak"

	scriptTimeout = time.Minute
	// absentStatus is how a script says, by calling absent, that it changed nothing.
	absentStatus = 75
)

var errAbsent = errors.New("what the fault acts on is not there")

const cutScript = `nft 'add table inet soak
add chain inet soak cut { type filter hook %s priority -500; }
add rule inet soak cut %s "eth0" drop'`

const deleteRouteScript = `
route=$(ip -4 route show | grep -v 'proto dhcp' | grep -m1 -o '^[0-9.]*/[0-9]* via [0-9.]*') || absent
ip route del $route || absent`

// A node with a frozen disk cannot be powered off, so a unit thaws it even if the test is killed.
const freezeScript = `
findmnt --noheadings --output SOURCE --mountpoint /var | grep -q '^/dev/loop' || { echo '/var is not a disk of the lab'; exit 1; }
systemd-run --quiet --collect --unit %s --service-type exec --property DefaultDependencies=no sh -c 'sleep 45; fsfreeze --unfreeze /var'
fsfreeze --freeze /var`

const thawScript = `fsfreeze --unfreeze /var; systemctl stop %s`

// etcd is stopped first, so that it cannot write over the damage.
const corruptScript = `
systemctl kill --kill-whom=main --signal=STOP ` + etcdUnit + `
touch ` + corruptMark + `
for file in ` + nodeDir + `/etcd/member/snap/db ` + nodeDir + `/etcd/member/wal/*.wal; do
	dd if=/dev/urandom of="$file" bs=4096 count=16 conv=notrunc,nocreat,fsync status=none
done
systemctl kill --kill-whom=main --signal=KILL ` + etcdUnit

const holdsDataScript = `
systemctl is-active ` + etcdUnit + `
grep -q '"holdsData": *true' ` + nodeDir + `/seat.json || { echo 'its seat holds no data'; exit 1; }
test ! -e ` + corruptMark + ` || { echo 'its corrupt files are still in use'; exit 1; }`

// script has a deadline of its own, so that a fault is undone even when the test is out of time.
func (s *soak) script(node, script string) error {
	ctx, cancel := context.WithTimeout(context.Background(), scriptTimeout)
	defer cancel()
	var output strings.Builder
	program := fmt.Sprintf("exec 2>&1; absent() { exit %d; }\n%s", absentStatus, script)
	status, err := s.c.Lab.Exec(ctx, node, lab.Command{Args: []string{"sh", "-ec", program}, Stdout: &output})
	switch {
	case err != nil:
		return fmt.Errorf("%s: %q: %w", node, script, err)
	case status == absentStatus:
		return fmt.Errorf("%s: %w", node, errAbsent)
	case status != 0:
		return fmt.Errorf("%s: %q exited with %d: %s", node, script, status, output.String())
	}
	return nil
}

// inject begins a fault and returns what ends it. After errAbsent, nothing has changed.
func (s *soak) inject(f fault, node string) (undo func(), err error) {
	nothing := func() {}
	run := func(script string) func() {
		return func() {
			if err := s.script(node, script); err != nil {
				s.t.Errorf("undoing %q: %v", f.kind, err)
			}
		}
	}
	signal := func(unit, name string) error {
		return s.script(node, fmt.Sprintf("systemctl is-active %s && systemctl kill --kill-whom=main --signal=%s %[1]s || absent", unit, name))
	}
	pause := func(unit string) (func(), error) {
		// The unit may have been stopped meanwhile.
		return run(fmt.Sprintf("systemctl kill --signal=CONT %s || ! systemctl is-active %[1]s", unit)), signal(unit, "STOP")
	}
	off := func(lease lab.Lease, nodes ...string) (func(), error) {
		s.c.Off(nodes...)
		return func() { s.c.On(lease, nodes...) }, nil
	}

	switch f.kind {
	case powerOff, loseVoter:
		return off(lab.SameAddress, node)
	case newAddress:
		return off(lab.NewAddress, node)
	case powerCut:
		return off(lab.SameAddress, s.nodes...)
	case unplug:
		s.c.Cut(node)
		return func() { s.c.Heal(node) }, nil
	case cutOneWay:
		hook, match := "output", "oifname"
		if f.inbound {
			hook, match = "input", "iifname"
		}
		return run("nft delete table inet soak"), s.script(node, fmt.Sprintf(cutScript, hook, match))
	case killDaemon:
		return nothing, signal(daemonUnit, "KILL")
	case killEtcd:
		return nothing, signal(etcdUnit, "KILL")
	case killAPIServer:
		return nothing, signal(apiServerUnit, "KILL")
	case pauseDaemon:
		return pause(daemonUnit)
	case pauseEtcd:
		return pause(etcdUnit)
	case pauseAPIServer:
		return pause(apiServerUnit)
	case deleteVIP:
		return nothing, s.script(node, fmt.Sprintf("ip address del %s/32 dev eth0 || absent", s.vip))
	case deleteRoute:
		return nothing, s.script(node, deleteRouteScript)
	case restartNetworkd:
		return nothing, s.script(node, "systemctl is-active systemd-networkd || absent; systemctl restart systemd-networkd")
	case stallDisk:
		// The unit of an earlier stall can stay loaded for a moment after it has stopped.
		unit := fmt.Sprint("soak-thaw-", s.faults)
		return run(fmt.Sprintf(thawScript, unit)), s.script(node, fmt.Sprintf(freezeScript, unit))
	case reflash:
		s.c.Reflash(node)
		return nothing, nil
	case corruptEtcd:
		return nothing, s.script(node, corruptScript)
	default:
		return nothing, fmt.Errorf("nothing injects %q", f.kind)
	}
}

func roleOf(status api.Status, name string) role {
	switch node, _ := status.Node(name); {
	case name == status.Leader:
		return leader
	case node.Voter:
		return follower
	default:
		return spare
	}
}

// candidates puts the nodes with the fault's role first. The others stand in
// when those are taken, or are still starting after an earlier fault.
func (s *soak) candidates(f fault, status api.Status, taken []string) []string {
	var names []string
	for _, wanted := range []role{f.role, leader, follower, spare} {
		for i := range s.nodes {
			name := s.nodes[(f.pick+i)%len(s.nodes)]
			if roleOf(status, name) == wanted && !slices.Contains(names, name) && !slices.Contains(taken, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// healthyVoters also looks at each voter's disk, since the leader learns of damage late.
func (s *soak) healthyVoters(status api.Status) error {
	voters := labtest.Voters(status)
	if len(voters) != 3 {
		return fmt.Errorf("the voters are %v", voters)
	}
	for _, name := range voters {
		if node, _ := status.Node(name); !node.Ready || node.Has("VoterDown") {
			return fmt.Errorf("%s is not well: %+v", name, node.Conditions)
		}
		if err := s.script(name, holdsDataScript); err != nil {
			return err
		}
	}
	return nil
}
