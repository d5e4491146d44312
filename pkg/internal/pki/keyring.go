package pki

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"slices"
)

// ErrWorkerToken is the answer to anything that takes the full token.
var ErrWorkerToken = errors.New("this needs the cluster's full token, and the seed has a worker token")

// Keyring is all that follows from a token and a cluster's name. The name salts
// every key, so a copied seed with another name makes a separate cluster.
type Keyring struct {
	// GossipKey authenticates beacons and encrypts gossip.
	GossipKey []byte

	workerSecret []byte
	workerKey    ed25519.PrivateKey
	controlPub   ed25519.PublicKey
	// These two are nil with a worker token.
	controlKey ed25519.PrivateKey
	sealKey    []byte
}

// NewKeyring derives the keys of a cluster.
func NewKeyring(clusterName, tokenText string) (*Keyring, error) {
	token, err := ParseToken(tokenText)
	if err != nil {
		return nil, err
	}
	derive := func(secret []byte, purpose string) []byte {
		key, err := hkdf.Key(sha256.New, secret, []byte(clusterName), "nodeinit/1 "+purpose, secretSize)
		if err != nil {
			panic(err) // Only a length beyond HKDF's limit fails.
		}
		return key
	}
	k := &Keyring{workerSecret: token.secret, controlPub: token.controlKey}
	if token.IsFull() {
		k.controlKey = ed25519.NewKeyFromSeed(derive(token.secret, "control CA"))
		k.controlPub = publicOf(k.controlKey)
		k.sealKey = derive(token.secret, "seal")
		k.workerSecret = derive(token.secret, "worker token")
	}
	k.workerKey = ed25519.NewKeyFromSeed(derive(k.workerSecret, "worker CA"))
	k.GossipKey = derive(k.workerSecret, "gossip")
	return k, nil
}

// IsFull reports whether the keyring came from a full token.
func (k *Keyring) IsFull() bool { return k.controlKey != nil }

// WorkerToken returns the token for machines that must never be more than workers.
func (k *Keyring) WorkerToken() string {
	return encodeToken(workerPrefix, slices.Concat(k.workerSecret, k.controlPub))
}

// Fingerprint is equal for all seeds of one cluster, and gives nothing away.
// A worker token carries the control key whatever the name, so the worker key is part of it.
func (k *Keyring) Fingerprint() string {
	return tokenEncoding.EncodeToString(slices.Concat(k.controlPub, publicOf(k.workerKey)))
}

// Seal encrypts data that only the full token opens. The purpose must be given again to open it.
func (k *Keyring) Seal(purpose string, plain []byte) ([]byte, error) {
	box, err := k.box()
	if err != nil {
		return nil, err
	}
	return box.Seal(nil, nil, plain, []byte(purpose)), nil
}

// Open undoes Seal.
func (k *Keyring) Open(purpose string, sealed []byte) ([]byte, error) {
	box, err := k.box()
	if err != nil {
		return nil, err
	}
	return box.Open(nil, nil, sealed, []byte(purpose))
}

func (k *Keyring) box() (cipher.AEAD, error) {
	if !k.IsFull() {
		return nil, ErrWorkerToken
	}
	block, err := aes.NewCipher(k.sealKey)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func publicOf(key ed25519.PrivateKey) ed25519.PublicKey {
	return ed25519.PublicKey(key[ed25519.SeedSize:])
}
