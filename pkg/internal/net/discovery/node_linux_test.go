package discovery

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery/beacon"
	"github.com/nodeinit/nodeinit/pkg/internal/net/netnstest"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Each node of a test is this binary in a namespace of its own. It reads
// standings from its input and writes what it sees to its output.
const nodeVariable = "DISCOVERY_TEST_NODE"

type seed struct {
	Name     string // one hex digit, repeated to make the ID
	Cluster  string
	Token    byte
	Worker   bool
	Standing Standing
	Contacts []netip.Addr
}

func (s seed) id() cluster.NodeID { return cluster.NodeID(strings.Repeat(s.Name, 32)) }
func (s seed) key() []byte        { return bytes.Repeat([]byte{s.Token}, beacon.KeySize) }

type view struct {
	Hints      []Hint
	Strangers  []netip.Addr
	Conditions []health.Condition
}

func TestMain(m *testing.M) {
	if encoded := os.Getenv(nodeVariable); encoded != "" {
		var s seed
		if err := json.Unmarshal([]byte(encoded), &s); err != nil {
			log.Fatal(err)
		}
		log.Fatal(runNode(s))
	}
	m.Run()
}

func runNode(s seed) error {
	ctx := context.Background()
	var board health.Board
	service := &Service{
		Cluster: s.Cluster, Keys: [][]byte{s.key()}, Assignment: new(watch.Value[wire.Assignment]), ID: s.id(), FullToken: !s.Worker,
		Link: new(watch.Value[network.Link]), Standing: new(watch.Value[Standing]),
		Contacts: func(context.Context) []netip.Addr { return s.Contacts },
		Hints:    new(watch.Value[[]Hint]), Strangers: new(watch.Value[[]netip.Addr]), Health: board.Reporter(),
	}
	watchtest.Cell(service.Standing).Set(s.Standing)
	monitor := &network.Monitor{Link: watchtest.Cell(service.Link), Health: board.Reporter()}
	go func() { log.Fatal(monitor.Run(ctx)) }()
	go func() { log.Fatal(service.Run(ctx)) }()
	go func() {
		var standing Standing
		for input := json.NewDecoder(os.Stdin); input.Decode(&standing) == nil; {
			watchtest.Cell(service.Standing).Set(standing)
		}
	}()
	for {
		hints, a := service.Hints.Watch()
		strangers, b := service.Strangers.Watch()
		conditions, c := board.Watch()
		if err := json.NewEncoder(os.Stdout).Encode(view{hints, strangers, conditions}); err != nil {
			return err
		}
		watch.Wait(ctx, math.MaxInt64, a, b, c)
	}
}

type node struct {
	*netnstest.Machine
	t       *testing.T
	hint    Hint // how others should see it
	process *os.Process
	input   *json.Encoder
	view    watch.Value[view]
}

func boot(t *testing.T, lan *netnstest.LAN, address string, s seed) *node {
	machine := netnstest.NewMachine(t)
	lan.Plug(machine, "eth0", address)
	return start(t, machine, address, s)
}

func start(t *testing.T, machine *netnstest.Machine, address string, s seed) *node {
	if s.Cluster == "" {
		s.Cluster = "home"
	}
	n := &node{Machine: machine, t: t, hint: Hint{
		ID: s.id(), Address: netip.MustParsePrefix(address).Addr(), Standing: s.Standing, FullToken: !s.Worker,
	}}
	n.process = machine.Start(func(cmd *exec.Cmd) {
		encoded, err := json.Marshal(s)
		netnstest.Must(t, err)
		cmd.Env = append(os.Environ(), nodeVariable+"="+string(encoded))
		input, err := cmd.StdinPipe()
		netnstest.Must(t, err)
		n.input = json.NewEncoder(input)
		output, err := cmd.StdoutPipe()
		netnstest.Must(t, err)
		go func() {
			for views := json.NewDecoder(output); ; {
				var v view
				if views.Decode(&v) != nil {
					return
				}
				n.view.Set(v)
			}
		}()
	})
	return n
}

func (n *node) become(standing Standing) {
	n.hint.Standing = standing
	netnstest.Must(n.t, n.input.Encode(standing))
}

func (n *node) await(what string, accept func(view) bool) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), 2*netnstest.Patience)
	defer cancel()
	if v, err := n.view.Await(ctx, accept); err != nil {
		n.t.Fatalf("%s sees %+v, want %s", n.hint.Address, v, what)
	}
}

func (n *node) sees(others ...*node) {
	n.t.Helper()
	var want []Hint
	for _, other := range others {
		want = append(want, other.hint)
	}
	n.await(fmt.Sprint(want), func(v view) bool { return slices.Equal(v.Hints, want) })
}
