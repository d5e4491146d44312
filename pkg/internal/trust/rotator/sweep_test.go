package rotator

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"golang.org/x/crypto/nacl/secretbox"

	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

type secretStore struct {
	secrets, replaced []datastore.Object
	failure           error
}

func (s *secretStore) Objects(_ context.Context, folder string, visit func(datastore.Object) error) error {
	for _, secret := range s.secrets {
		if folder != "secrets" {
			break
		}
		if err := visit(secret); err != nil {
			return err
		}
	}
	return nil
}

func (s *secretStore) Replace(_ context.Context, secret datastore.Object) error {
	s.replaced = append(s.replaced, secret)
	return s.failure
}

func keyNamed(name string) pki.EncryptionKey {
	return pki.EncryptionKey{Name: name, Secret: bytes.Repeat([]byte(name), 32)[:32]}
}

// encrypted is what the API server's secretbox provider stores.
func encrypted(keyName string, nonce [24]byte, plain string) []byte {
	head := slices.Concat([]byte("k8s:enc:secretbox:v1:"+keyName+":"), nonce[:])
	return secretbox.Seal(head, []byte(plain), &nonce, (*[32]byte)(keyNamed(keyName).Secret))
}

var signing = pki.Authorities{Encryption: []pki.EncryptionKey{keyNamed("new"), keyNamed("1a")}, FormerEncryption: []pki.EncryptionKey{keyNamed("1")}}

func TestSecretsMoveToTheKeyThatSignsAndOthersAreLeftAlone(t *testing.T) {
	var zero [24]byte
	whole := encrypted("1", zero, "damaged")
	store := &secretStore{secrets: []datastore.Object{
		{Key: "damaged", Value: whole[:len(whole)-1]},
		{Key: "without a nonce", Value: []byte("k8s:enc:secretbox:v1:1:abc")},
		{Key: "current", Value: encrypted("new", zero, "current")},
		{Key: "old", Value: encrypted("1a", zero, "old"), Revision: 7},
		{Key: "foreign", Value: []byte("k8s:enc:kms:v2:vault:abc")},
		{Key: "former", Value: encrypted("1", zero, "former"), Revision: 7},
	}}
	if err := rewriteSecrets(t.Context(), store, signing); err != nil || len(store.replaced) != 2 {
		t.Fatalf("got %v, and it replaced %+v", err, store.replaced)
	}
	used := [][24]byte{zero}
	for _, got := range store.replaced {
		nonce := [24]byte(got.Value[len("k8s:enc:secretbox:v1:new:"):])
		if !bytes.Equal(got.Value, encrypted("new", nonce, got.Key)) || got.Revision != 7 || slices.Contains(used, nonce) {
			t.Errorf("%s: got %q at revision %d", got.Key, got.Value, got.Revision)
		}
		used = append(used, nonce)
	}
}

func TestASweepThatCouldNotWriteASecretFails(t *testing.T) {
	store := &secretStore{secrets: []datastore.Object{{Value: encrypted("1", [24]byte{}, "x")}}, failure: errors.New("no quorum")}
	if err := rewriteSecrets(t.Context(), store, signing); !errors.Is(err, store.failure) {
		t.Errorf("got %v", err)
	}
}
