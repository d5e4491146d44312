// Package pki turns the seed's token into keys, and keys into certificates.
package pki

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The digit in a prefix is the token's format version.
const (
	fullPrefix   = "ni1-"
	workerPrefix = "niw1-"
	secretSize   = 32
	checksumSize = 3
)

var tokenEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Token is a parsed token. A full one is cluster admin; a worker token can
// only join machines as workers.
type Token struct {
	secret []byte
	// controlKey is the control CA's public key. Only a worker token carries it.
	controlKey []byte
}

// NewToken returns a new full token.
func NewToken() string {
	secret := make([]byte, secretSize)
	_, _ = rand.Read(secret) // It never fails.
	return encodeToken(fullPrefix, secret)
}

// ParseToken reads a token. Its errors never repeat the text.
func ParseToken(text string) (Token, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	prefix, size := fullPrefix, secretSize
	if strings.HasPrefix(text, workerPrefix) {
		prefix, size = workerPrefix, 2*secretSize
	}
	body, ours := strings.CutPrefix(text, prefix)
	if !ours {
		return Token{}, fmt.Errorf("this is not a nodeinit token, which starts with %q or %q: make one with `nodeinit init`", fullPrefix, workerPrefix)
	}
	if want := tokenEncoding.EncodedLen(size + checksumSize); len(body) != want {
		return Token{}, fmt.Errorf("the token has %d characters instead of %d: copy all of it again", len(text), len(prefix)+want)
	}
	raw, err := tokenEncoding.DecodeString(body)
	if err != nil || len(raw) < size || encodeToken(prefix, raw[:size]) != text {
		return Token{}, errors.New("the token has a typo, as its checksum does not match: copy it again")
	}
	return Token{secret: raw[:secretSize], controlKey: bytes.Clone(raw[secretSize:size])}, nil
}

// IsFull reports whether this is a full token and not a worker token.
func (t Token) IsFull() bool { return len(t.controlKey) == 0 }

// Format keeps the secret out of logs.
func (t Token) Format(state fmt.State, _ rune) { _, _ = state.Write([]byte("[token]")) }

func encodeToken(prefix string, payload []byte) string {
	sum := sha256.Sum256(slices.Concat([]byte(prefix), payload))
	return prefix + tokenEncoding.EncodeToString(slices.Concat(payload, sum[:checksumSize]))
}
