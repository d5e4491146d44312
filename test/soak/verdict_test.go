//go:build faults && linux

package soak

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/nodeinit/nodeinit/test/labtest"
)

const checkTimeout = 30 * time.Second

// expectNoElection leaves a healthy cluster alone with its clients.
func (s *soak) expectNoElection() {
	voter := labtest.Voters(s.c.WaitStatus("three voters are healthy", s.healthyVoters))[0]
	before := s.c.EtcdStatus(voter, labtest.NodeEtcd).RaftTerm
	time.Sleep(quietPeriod)
	elections := s.c.EtcdStatus(voter, labtest.NodeEtcd).RaftTerm - before
	s.logf("%d elections in %s without a fault", elections, quietPeriod)
	if elections > 0 {
		s.t.Error("the lead changed hands for no reason")
	}
}

// expectNothingLost needs the clients to have stopped.
func (s *soak) expectNothingLost() {
	reader := newClient(s.t, s.c, s.ledger, swappers)
	for _, register := range registers {
		s.c.Eventually(register+" is read a last time", func() error {
			_, err := reader.read(register)
			return err
		})
	}
	var present []string
	s.c.Eventually("the ConfigMaps are listed", func() (err error) {
		present, err = reader.list()
		return err
	})
	if len(s.ledger.created) == 0 || s.outcomes()[swapped] == 0 {
		s.t.Errorf("a client never wrote, so its part proves nothing; the last error was: %v", s.ledger.lastError)
	}
	if lost := missing(s.ledger.created, present); len(lost) > 0 {
		s.t.Errorf("%d acknowledged creates are gone: %v", len(lost), lost)
	}
	violations := check(s.ledger.history, checkTimeout)
	for _, v := range violations {
		path, err := draw(v)
		s.t.Errorf("porcupine calls the history of %s %s; see %s, whose time starts at %s", v.register, v.result, path, stamp(s.ledger.began))
		must(s.t, err)
	}
	if len(violations) == 0 {
		s.logf("porcupine: %s for %d operations", porcupine.Ok, len(s.ledger.history))
	}
}

func draw(v violation) (path string, err error) {
	dir := os.Getenv("NODEINIT_TEST_ARTIFACTS")
	if dir != "" {
		_ = os.MkdirAll(dir, 0o755) // CreateTemp reports what is wrong with it.
	}
	file, err := os.CreateTemp(dir, "nodeinit-soak-"+v.register+"-*.html")
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(porcupine.Visualize(registerModel, v.info, file), file.Close())
}

func (s *soak) expectOneCluster(id string) {
	for _, name := range s.nodes {
		status := s.c.StatusFrom(name)
		if status.ClusterID != id {
			s.t.Errorf("%s is in the cluster %q, want %q", name, status.ClusterID, id)
		}
		for _, node := range status.Nodes {
			if node.Has("TwoClusters") {
				s.t.Errorf("%s says that %s sees two clusters: %+v", name, node.Name, node.Conditions)
			}
		}
	}
	s.c.ExpectNodes(s.nodes...)
}

// expectPodRoutes covers the deleted routes, which writes through the VIP do not need.
func (s *soak) expectPodRoutes() {
	for _, to := range s.nodes {
		pods := s.c.Kubectl("get", "node", to, "-o", "jsonpath={.spec.podCIDR}")
		for _, from := range s.c.Nodes(to) {
			s.c.WaitExec(from, fmt.Sprintf("ip route show %s | grep -F 'via %s '", pods, s.c.Machine(to).Address))
		}
	}
}

type tally struct {
	faults, onLeader, overlapping int
	// longestWait is from the end of a fault to the next acknowledged write.
	longestWait time.Duration
}

func (s *soak) count(played step, victims []role, waited time.Duration) {
	s.overlaps += len(played.faults) - 1
	for i, f := range played.faults {
		sum := s.tallies[f.kind]
		sum.faults++
		sum.overlapping += len(played.faults) - 1
		if victims[i] == leader {
			sum.onLeader++
		}
		sum.longestWait = max(sum.longestWait, waited)
		s.tallies[f.kind] = sum
	}
}

func (s *soak) outcomes() map[outcome]int {
	counts := map[outcome]int{}
	for _, o := range s.ledger.history {
		counts[o.outcome]++
	}
	return counts
}

// summary needs the clients to have stopped.
func (s *soak) summary() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "fault\tcount\ton the leader\toverlapping\tlongest wait for a write")
	survived := 0
	for _, k := range kinds {
		sum := s.tallies[k.kind]
		survived += sum.faults
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%.1f s\n", k.kind, sum.faults, sum.onLeader, sum.overlapping, sum.longestWait.Seconds())
	}
	_ = table.Flush()
	counts := s.outcomes()
	gap, from := longestGap(s.ledger.acknowledged)
	fmt.Fprintf(&text, "%d faults with %d overlapping pairs in %.0f s\n", survived, s.overlaps, s.ledger.now().Seconds())
	fmt.Fprintf(&text, "%d acknowledged writes: %d creates and %d swaps; also %d refused swaps, %d ambiguous swaps and %d reads\n",
		len(s.ledger.acknowledged), len(s.ledger.created), counts[swapped], counts[refused], counts[ambiguous], counts[read])
	fmt.Fprintf(&text, "the longest gap between acknowledged writes was %.1f s, from %s", gap.Seconds(), stamp(s.ledger.began.Add(from)))
	return text.String()
}
