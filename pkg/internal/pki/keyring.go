package pki

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

// ErrWorkerToken is the answer to anything that takes the full token.
var ErrWorkerToken = errors.New("this needs the cluster's full token, and the seed has a worker token")

// Phase is how far a node has gone from one token to the next. The values are stored and sent.
type Phase int

// The phases, in their order.
const (
	// Held counts both between the daemons. It restarts nothing, since etcd and Kubernetes know only the old one.
	Held Phase = iota + 1
	// Trusted counts both everywhere, and Kubernetes signs and encrypts with the old one.
	Trusted
	// Signing does that with the new one.
	Signing
	// Alone counts only the new one.
	Alone
)

func (p Phase) String() string {
	return map[Phase]string{Held: "held", Trusted: "trusted", Signing: "signing", Alone: "alone"}[p]
}

// Tokens are those that a cluster has had, the newest last. Those that no longer count only open what they have sealed.
type Tokens struct {
	All   []string `json:"all"`
	Phase Phase    `json:"phase"`
}

// Format keeps the secrets out of logs.
func (Tokens) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, "[tokens]") }

// WithFormer returns the tokens with more that no longer count.
func (t Tokens) WithFormer(former []string) Tokens {
	var unknown []string
	for _, token := range former {
		if !slices.Contains(t.All, token) && !slices.Contains(unknown, token) {
			unknown = append(unknown, token)
		}
	}
	return Tokens{All: append(unknown, t.All...), Phase: t.Phase}
}

// Holding returns the tokens as a rotation begins. The new one takes the place of one that the cluster has not gone through with.
func (t Tokens) Holding(token string) Tokens {
	known := t.All
	if t.Phase != Alone {
		known = known[:len(known)-1]
	}
	return Tokens{All: append(slices.Clone(known), token), Phase: Held}
}

// Standing sums a keyring up, with no secret.
type Standing struct {
	Token TokenID `json:"token"`
	// Count leaves out the worker tokens of a holder of the full one.
	Count int   `json:"count"`
	Phase Phase `json:"phase"`
}

// Keyring holds a cluster's tokens. It is safe for concurrent use, and each call goes by the latest Set.
type Keyring struct {
	cluster  string
	ring     atomic.Pointer[ring]
	standing watch.Value[Standing]
}

type ring struct {
	tokens      Tokens
	generations []generation
}

// NewKeyring returns the keyring of one token.
func NewKeyring(clusterName, token string) (*Keyring, error) {
	return KeyringOf(clusterName, Tokens{All: []string{token}, Phase: Alone})
}

// KeyringOf returns the keyring of several.
func KeyringOf(clusterName string, tokens Tokens) (*Keyring, error) {
	k := &Keyring{cluster: clusterName}
	if err := k.Set(tokens); err != nil {
		return nil, err
	}
	return k, nil
}

// Set replaces the tokens. It is for the keyring's one owner.
func (k *Keyring) Set(tokens Tokens) error {
	if len(tokens.All) == 0 || tokens.Phase < Held || tokens.Phase > Alone {
		return errors.New("there is no token, or its phase is unknown")
	}
	r := &ring{tokens: tokens}
	for _, token := range tokens.All {
		g, err := newGeneration(k.cluster, token)
		if err != nil {
			return err
		}
		r.generations = append(r.generations, g)
	}
	if n := len(r.generations); tokens.Phase != Alone && (n < 2 || r.generations[n-2].isFull() != r.newest().isFull()) {
		return errors.New("the token that is being replaced is missing")
	}
	k.ring.Store(r)
	k.standing.Set(r.standing())
	return nil
}

func (r *ring) standing() Standing {
	s := Standing{Token: r.newest().id, Phase: r.tokens.Phase}
	for _, g := range r.generations {
		if g.isFull() == r.newest().isFull() {
			s.Count++
		}
	}
	return s
}

func (r *ring) newest() generation { return r.generations[len(r.generations)-1] }

// accepted returns those that count between the daemons, the older first.
func (r *ring) accepted() []generation {
	if r.tokens.Phase == Alone {
		return r.generations[len(r.generations)-1:]
	}
	return r.generations[len(r.generations)-2:]
}

// trusted returns those that count in etcd and Kubernetes.
func (r *ring) trusted() []generation {
	if r.tokens.Phase == Held {
		return r.accepted()[:1]
	}
	return r.accepted()
}

func (r *ring) signer() generation {
	if r.tokens.Phase >= Signing {
		return r.newest()
	}
	return r.accepted()[0]
}

// Cluster returns the cluster's name.
func (k *Keyring) Cluster() string { return k.cluster }

// Standing changes with the tokens.
func (k *Keyring) Standing() watch.View[Standing] { return &k.standing }

// Tokens returns the secrets themselves.
func (k *Keyring) Tokens() Tokens { return k.ring.Load().tokens }

// WorkerTokens returns what a machine gets that must never be more than a worker.
func (k *Keyring) WorkerTokens() Tokens {
	r := k.ring.Load()
	tokens := Tokens{Phase: r.tokens.Phase}
	for _, g := range r.generations {
		if !slices.Contains(tokens.All, g.workerToken()) {
			tokens.All = append(tokens.All, g.workerToken())
		}
	}
	return tokens
}

// WorkerToken returns that of the newest token.
func (k *Keyring) WorkerToken() string { return k.ring.Load().newest().workerToken() }

// IsFull reports whether the newest token is a full one.
func (k *Keyring) IsFull() bool { return k.ring.Load().newest().isFull() }

// Signer names the token that signs and seals.
func (k *Keyring) Signer() TokenID { return k.ring.Load().signer().id }

// Has reports whether a token is among them, even if it no longer counts.
func (k *Keyring) Has(id TokenID) bool {
	return slices.ContainsFunc(k.ring.Load().generations, func(g generation) bool { return g.id == id })
}

// Fingerprint is equal for all seeds with the token that signs, and gives nothing away.
func (k *Keyring) Fingerprint() string { return k.ring.Load().signer().fingerprint() }

// Knows is Has for a fingerprint.
func (k *Keyring) Knows(fingerprint string) bool {
	return slices.ContainsFunc(k.ring.Load().generations, func(g generation) bool { return g.fingerprint() == fingerprint })
}

// GossipKeys authenticate beacons and encrypt gossip. The first is the one to send with.
func (k *Keyring) GossipKeys() (keys [][]byte) {
	r := k.ring.Load()
	for _, g := range r.accepted() {
		keys = append(keys, g.derive(g.workerSecret, "gossip"))
	}
	if r.tokens.Phase >= Signing {
		slices.Reverse(keys)
	}
	return keys
}

// Seal encrypts data that only the full token opens. The purpose must be given again to open it.
func (k *Keyring) Seal(purpose string, plain []byte) ([]byte, error) {
	return k.ring.Load().signer().seal(purpose, plain)
}

// Open undoes Seal, whichever of the tokens did that.
func (k *Keyring) Open(purpose string, sealed []byte) ([]byte, error) {
	plain, _, err := k.ring.Load().open(purpose, sealed)
	return plain, err
}

// open also returns the place of the token that did.
func (r *ring) open(purpose string, sealed []byte) (_ []byte, index int, failure error) {
	for i, g := range slices.Backward(r.generations) {
		plain, err := g.open(purpose, sealed)
		if err == nil {
			return plain, i, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, 0, failure
}
