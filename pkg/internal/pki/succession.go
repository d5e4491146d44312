package pki

import (
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
)

const formerPurpose = "former tokens"

// SealFormer returns all other tokens, sealed with the newest. So that one alone opens all that
// the cluster has stored, and no token is ever stored under an older one.
func (k *Keyring) SealFormer() ([]byte, error) {
	r := k.ring.Load()
	return r.newest().seal(formerPurpose, []byte(strings.Join(r.tokens.All[:len(r.tokens.All)-1], " ")))
}

// OpenFormer undoes SealFormer.
func (k *Keyring) OpenFormer(sealed []byte) ([]string, error) {
	plain, err := k.Open(formerPurpose, sealed)
	return strings.Fields(string(plain)), err
}

// endorsing keeps a statement from passing for a certificate, which the same key signs.
const endorsing = "nodeinit/1 endorsement: "

// Endorse has one of the full tokens vouch for a statement, towards a node that may know only that one.
func (k *Keyring) Endorse(by TokenID, statement string) ([]byte, error) {
	r := k.ring.Load()
	i := slices.IndexFunc(r.generations, func(g generation) bool { return g.id == by && g.isFull() })
	if i < 0 {
		return nil, errors.New("the caller's token is none of this cluster's")
	}
	return ed25519.Sign(r.generations[i].controlKey, []byte(endorsing+statement)), nil
}

// Endorses reports whether a holder of the full token that signs here has vouched for a statement.
func (k *Keyring) Endorses(statement string, endorsement []byte) bool {
	return ed25519.Verify(k.ring.Load().signer().controlPub, []byte(endorsing+statement), endorsement)
}
