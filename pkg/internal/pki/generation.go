package pki

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"slices"
)

// generation is all that follows from one token and a cluster's name. The name
// salts every key, so a copied seed with another name makes a separate cluster.
type generation struct {
	cluster      string
	id           TokenID
	workerSecret []byte
	workerKey    ed25519.PrivateKey
	controlPub   ed25519.PublicKey
	// These two are nil with a worker token.
	secret     []byte
	controlKey ed25519.PrivateKey
}

// TokenID names a token and its worker token, and gives nothing away.
type TokenID string

func newGeneration(clusterName, text string) (generation, error) {
	token, err := ParseToken(text)
	if err != nil {
		return generation{}, err
	}
	g := generation{cluster: clusterName, workerSecret: token.secret, controlPub: token.controlKey}
	if token.IsFull() {
		g.secret = token.secret
		g.controlKey = ed25519.NewKeyFromSeed(g.derive(g.secret, "control CA"))
		g.controlPub, g.workerSecret = publicOf(g.controlKey), g.derive(g.secret, "worker token")
	}
	g.workerKey = ed25519.NewKeyFromSeed(g.derive(g.workerSecret, "worker CA"))
	g.id = TokenID(fmt.Sprintf("%.8x", sha256.Sum256([]byte(g.fingerprint()))))
	return g, nil
}

func (g generation) derive(secret []byte, purpose string) []byte {
	key, err := hkdf.Key(sha256.New, secret, []byte(g.cluster), "nodeinit/1 "+purpose, secretSize)
	if err != nil {
		panic(err) // Only a length beyond HKDF's limit fails.
	}
	return key
}

func (g generation) isFull() bool { return g.controlKey != nil }

func (g generation) workerToken() string {
	return encodeToken(workerPrefix, slices.Concat(g.workerSecret, g.controlPub))
}

// A worker token carries the control key whatever the name, so the worker key is part of this.
func (g generation) fingerprint() string {
	return tokenEncoding.EncodeToString(slices.Concat(g.controlPub, publicOf(g.workerKey)))
}

func (g generation) seal(purpose string, plain []byte) ([]byte, error) {
	box, err := g.box()
	if err != nil {
		return nil, err
	}
	return box.Seal(nil, nil, plain, []byte(purpose)), nil
}

func (g generation) open(purpose string, sealed []byte) ([]byte, error) {
	box, err := g.box()
	if err != nil {
		return nil, err
	}
	return box.Open(nil, nil, sealed, []byte(purpose))
}

func (g generation) box() (cipher.AEAD, error) {
	if !g.isFull() {
		return nil, ErrWorkerToken
	}
	block, err := aes.NewCipher(g.derive(g.secret, "seal"))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func publicOf(key ed25519.PrivateKey) ed25519.PublicKey {
	return ed25519.PublicKey(key[ed25519.SeedSize:])
}
