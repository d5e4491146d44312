package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Tokens are what a node has once its cluster has replaced the token on its card.
type Tokens struct {
	pki.Tokens
	// Awaited is the leader's last word on it.
	Awaited wire.Awaited `json:"awaited,omitempty"`
	// Confirmed are the nodes that the operator has kept after a theft, until a leader has stored them.
	Confirmed []cluster.NodeID `json:"confirmed,omitempty"`
}

// TokensFile outlasts a reset, after which the machine joins with the token of the day.
func (h Home) TokensFile() state.File[Tokens] {
	return state.File[Tokens]{Path: filepath.Join(string(h), "tokens.json"), Format: 1}
}

// RevokedFile holds, by cluster, whom a node with the full token has known to be shut out.
func (h Home) RevokedFile() state.File[map[string]cluster.Revocations] {
	return state.File[map[string]cluster.Revocations]{Path: filepath.Join(string(h), "revoked.json"), Format: 1}
}

// SameCluster reports whether a configuration's name and token are those of a fingerprint, or another token of the same cluster.
func (h Home) SameCluster(fingerprint string, c config.Config) bool {
	stored, _, _ := h.TokensFile().Load() // WakeTokens reports a failure.
	keys, err := pki.KeyringOf(c.Cluster, stored.Tokens)
	return fingerprint == Fingerprint(c) || err == nil && keys.Knows(fingerprint) && keys.Knows(Fingerprint(c))
}

// WakeTokens returns those that a node runs with. Its card counts only if it is of another cluster, or has the other kind of token.
func (h Home) WakeTokens(card config.Config) (Tokens, error) {
	stored, exists, err := h.TokensFile().Load()
	if err != nil {
		return stored, err
	}
	tokens := tokensFor(card, stored)
	if exists && !reflect.DeepEqual(tokens, stored) {
		err = h.TokensFile().Overwrite(tokens)
	}
	return tokens, err
}

func tokensFor(card config.Config, stored Tokens) Tokens {
	keys, err := pki.KeyringOf(card.Cluster, stored.Tokens)
	own, _ := pki.NewKeyring(card.Cluster, string(card.Token)) // The card was parsed.
	switch {
	case err != nil || !keys.Knows(own.Fingerprint()):
		return Tokens{Tokens: own.Tokens()}
	case keys.IsFull() && !own.IsFull():
		return Tokens{Tokens: keys.WorkerTokens()}
	case !keys.IsFull() && own.IsFull() && own.Signer() == keys.Standing().Get().Token:
		return Tokens{Tokens: own.Tokens().WithFormer(stored.All[:len(stored.All)-1])}
	}
	return stored
}

func (h Home) eraseTokens() error {
	err := h.TokensFile().Overwrite(Tokens{})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, os.Remove(h.TokensFile().Path))
}
