package nodekeys

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

var (
	t0, t1, t2 = pki.NewToken(), pki.NewToken(), pki.NewToken()
	// voterAddress is never dialled: a node's client goes to the test's server.
	voterAddress = netip.MustParseAddr("192.0.2.1")
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tokensOf(phase pki.Phase, all ...string) pki.Tokens { return pki.Tokens{All: all, Phase: phase} }

func forWorkers(tokens pki.Tokens) pki.Tokens {
	return must(pki.KeyringOf("home", tokens)).WorkerTokens()
}

type node struct {
	*Keeper
	id  cluster.NodeID
	key ed25519.PrivateKey
}

func newNode(t *testing.T, tokens pki.Tokens) *node {
	public, key, _ := ed25519.GenerateKey(nil)
	n := &node{id: cluster.IDOf(public), key: key, Keeper: &Keeper{
		Home: datadir.Home(t.TempDir()), Keys: must(pki.KeyringOf("home", tokens)), RevokedPath: filepath.Join(t.TempDir(), "revoked.json"),
		Self: &watch.Value[wire.Report]{}, Assignment: &watch.Value[wire.Assignment]{},
		CardToken: func() string { return tokens.All[0] }, Leading: func() (wire.Awaited, bool) { return nil, false },
	}}
	watchtest.Cell(n.Self).Set(wire.Report{ID: n.id, Name: "pi", ClusterID: "c1"})
	n.assign(wire.Assignment{ClusterID: "c1"})
	if err := n.Wake(datadir.Tokens{Tokens: tokens}); err != nil {
		t.Fatal(err)
	}
	return n
}

func (n *node) assign(a wire.Assignment) { watchtest.Cell(n.Assignment).Set(a) }

func (n *node) lead(awaited wire.Awaited) {
	n.Leading = func() (wire.Awaited, bool) { return awaited, true }
}

// connect serves a voter's routes to the node. It takes any certificate, so that the routes alone decide.
func (n *node) connect(t *testing.T, voter *node) {
	mux := http.NewServeMux()
	for pattern, handler := range voter.Routes() {
		mux.Handle(pattern, handler)
	}
	server := httptest.NewUnstartedServer(mux)
	server.TLS = must(voter.Keys.ManagementTLS(voter.key))
	server.TLS.VerifyConnection = func(tls.ConnectionState) error { return nil }
	server.StartTLS()
	t.Cleanup(server.Close)
	n.Client = must(rpc.NewClient(n.Keys, n.key, func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}))
}

// caughtUp returns the tokens that the node is to start again with, and none if it has no news.
func (n *node) caughtUp(t *testing.T) datadir.Tokens {
	t.Helper()
	err := n.catchUp(t.Context(), []netip.Addr{voterAddress})
	if cut, is := errors.AsType[*Cut](err); is {
		return cut.Tokens
	} else if err != nil {
		t.Fatal(err)
	}
	return datadir.Tokens{}
}

func TestWhoGetsTheNewTokenByItsOwnKey(t *testing.T) {
	old, rotated := tokensOf(pki.Alone, t0), tokensOf(pki.Alone, t0, t1, t2)
	membersAre := func(voter, n *node) {
		voter.assign(wire.Assignment{ClusterID: "c1", Members: []wire.Member{{Node: n.id}}})
	}
	for name, test := range map[string]struct {
		has, want pki.Tokens
		arrange   func(voter, n *node)
	}{
		"an awaited node":                        {old, rotated, func(voter, n *node) { voter.lead(wire.Awaited{n.id: true}) }},
		"one off in mid-rotation":                {tokensOf(pki.Signing, t0, t1), rotated, func(voter, n *node) { voter.lead(wire.Awaited{n.id: true}) }},
		"an awaited worker":                      {forWorkers(old), forWorkers(rotated), func(voter, n *node) { voter.lead(wire.Awaited{n.id: false}) }},
		"a worker's key with the old full token": {has: old, arrange: func(voter, n *node) { voter.lead(wire.Awaited{n.id: false}) }},
		"one that is not awaited":                {has: old, arrange: func(voter, _ *node) { voter.lead(wire.Awaited{"other": true}) }},
		"an awaited member, from a follower": {old, rotated, func(voter, n *node) {
			voter.stored.Awaited = wire.Awaited{n.id: true}
			membersAre(voter, n)
		}},
		"a confirmed member, from a follower": {old, rotated, func(voter, n *node) {
			voter.stored.Confirmed = []cluster.NodeID{n.id}
			membersAre(voter, n)
		}},
		"a member that was left out":  {has: old, arrange: membersAre},
		"no member, from a follower":  {has: old, arrange: func(voter, n *node) { voter.stored.Awaited = wire.Awaited{n.id: true} }},
		"one with an unrelated token": {has: tokensOf(pki.Alone, pki.NewToken()), arrange: func(voter, n *node) { voter.lead(wire.Awaited{n.id: true}) }},
		"one of another cluster from the same seed": {has: old, arrange: func(voter, n *node) {
			voter.lead(wire.Awaited{n.id: true})
			voter.assign(wire.Assignment{ClusterID: "c2"})
		}},
	} {
		voter, n := newNode(t, rotated), newNode(t, test.has)
		test.arrange(voter, n)
		n.connect(t, voter)
		if got := n.caughtUp(t); !reflect.DeepEqual(got.Tokens, test.want) || !reflect.DeepEqual(got.Confirmed, voter.stored.Confirmed) {
			t.Errorf("%s: got %q, want %q", name, got.All, test.want.All)
		}
	}
}

func TestAVoterThatIsBehindTakesNoNodeBack(t *testing.T) {
	voter, n := newNode(t, tokensOf(pki.Alone, t0)), newNode(t, tokensOf(pki.Trusted, t0, t1))
	voter.lead(wire.Awaited{n.id: true})
	n.connect(t, voter)
	if got := n.caughtUp(t); got.All != nil {
		t.Errorf("got %q", got.All)
	}
}

func TestARemovedNodeHearsOfThatAndGetsNoToken(t *testing.T) {
	voter, n := newNode(t, tokensOf(pki.Alone, t0, t1)), newNode(t, tokensOf(pki.Alone, t0))
	voter.lead(wire.Awaited{n.id: true})
	voter.assign(wire.Assignment{ClusterID: "c1", Revoked: cluster.Revocations{Nodes: map[cluster.NodeID]string{n.id: "pi"}}})
	n.connect(t, voter)
	answer, err := rpc.Post[wire.TokenGrant](t.Context(), n.Client.CatchingUp(), voterAddress.String(), wire.RouteTokens, wire.TokenRequest{Signer: n.Keys.Signer()})
	if err != nil || answer.Body.Tokens.All != nil {
		t.Errorf("got %q, %v", answer.Body.Tokens.All, err)
	}
	err = n.catchUp(t.Context(), []netip.Addr{voterAddress})
	if removal, _, _ := n.Home.RemovalFile().Load(); !errors.Is(err, datadir.ErrLeaving) || removal.Name != "pi" {
		t.Errorf("got %v, and it has stored %+v", err, removal)
	}
}

func TestANodeFollowsTheOrderAndNeverGoesBack(t *testing.T) {
	ordered := tokensOf(pki.Trusted, t0, t1)
	for name, test := range map[string]struct{ has, want pki.Tokens }{
		"the old token":                {tokensOf(pki.Alone, t0), ordered},
		"the old worker token":         {forWorkers(tokensOf(pki.Alone, t0)), forWorkers(ordered)},
		"a card with the new one only": {tokensOf(pki.Alone, t1), ordered},
		"one that was given up":        {tokensOf(pki.Held, t0, t2), ordered},
		"an earlier phase":             {tokensOf(pki.Held, t0, t1), ordered},
		"a later phase":                {tokensOf(pki.Alone, t0, t1), tokensOf(pki.Alone, t0, t1)},
		"a later token":                {tokensOf(pki.Alone, t0, t1, t2), tokensOf(pki.Alone, t0, t1, t2)},
	} {
		voter, n := newNode(t, ordered), newNode(t, test.has)
		voter.lead(wire.Awaited{n.id: n.Keys.IsFull()})
		n.connect(t, voter)
		err := n.follow(t.Context(), wire.KeyOrder{Standing: voter.Keys.Standing().Get()}, voterAddress, wire.Surroundings{})
		if got := n.Keys.Tokens(); err != nil || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %q in %s, %v", name, got.All, got.Phase, err)
		}
		if stored, _, _ := n.Home.TokensFile().Load(); !reflect.DeepEqual(test.has, test.want) && !reflect.DeepEqual(stored.Tokens, test.want) {
			t.Errorf("%s: it has stored %q in %s", name, stored.All, stored.Phase)
		}
	}
}

func TestATokenThatCannotBeStoredDoesNotCount(t *testing.T) {
	n := newNode(t, tokensOf(pki.Alone, t0))
	if err := os.MkdirAll(filepath.Join(n.Home.TokensFile().Path, "in the way"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := n.Hold(t1, nil); err == nil || len(n.Keys.Tokens().All) != 1 || len(n.Stored().All) != 1 {
		t.Errorf("got %v, and it stands at %+v", err, n.Keys.Standing().Get())
	}
}

func TestCuttingOverWaitsForTheAnswerAndKeepsEveryFormerToken(t *testing.T) {
	n := newNode(t, tokensOf(pki.Alone, t1))
	call, end := context.WithCancel(t.Context())
	defer end()
	if err := n.CutOver(call, wire.RotateOrder{Token: t2, Confirmed: []cluster.NodeID{"other"}}); err == nil {
		t.Error("a node that is not kept takes the token")
	}
	kept := []cluster.NodeID{n.id}
	if err := n.CutOver(call, wire.RotateOrder{Token: t2, Former: []string{t0, t1}, Confirmed: kept}); err != nil || n.cut.Get() != nil {
		t.Fatalf("got %v, and %v", err, n.cut.Get())
	}
	end()
	cut := must(n.cut.Await(t.Context(), func(c *Cut) bool { return c != nil }))
	if want := (datadir.Tokens{Tokens: tokensOf(pki.Alone, t0, t1, t2), Confirmed: kept}); !reflect.DeepEqual(cut.Tokens, want) || len(n.Keys.Tokens().All) != 1 {
		t.Errorf("got %q, and it runs with %q", cut.Tokens.All, n.Keys.Tokens().All)
	}
}

func TestARestoredLeaderIsToldWhoWasShutOutButNotByAWorker(t *testing.T) {
	tokens, revoked := tokensOf(pki.Alone, t0), cluster.Revocations{Holders: map[string]cluster.Cutoff{"kim": {Serial: 5}}}
	for _, n := range []*node{newNode(t, tokens), newNode(t, forWorkers(tokens))} {
		leader := newNode(t, tokens)
		n.connect(t, leader)
		for _, word := range []cluster.Revocations{revoked, {}} {
			if err := n.shareMemory(t.Context(), wire.Assignment{ClusterID: "c1", Revoked: word}, voterAddress); err != nil {
				t.Fatal(err)
			}
		}
		if stored, _, _ := leader.Home.RevokedFile().Load(); stored["c1"].Covers(revoked) != n.Keys.IsFull() {
			t.Errorf("with the full token being %t, the leader has %+v", n.Keys.IsFull(), stored)
		}
		_, err := rpc.Post[struct{}](t.Context(), n.Client, voterAddress.String(), wire.RouteRemember, wire.Memory{ClusterID: "c1", Revoked: revoked})
		if (err == nil) != n.Keys.IsFull() {
			t.Errorf("with the full token being %t, the route answers %v", n.Keys.IsFull(), err)
		}
	}
}
