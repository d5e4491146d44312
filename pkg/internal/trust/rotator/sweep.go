package rotator

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"

	"golang.org/x/crypto/nacl/secretbox"

	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
)

// SecretStore is etcd.
type SecretStore interface {
	Objects(ctx context.Context, folder string, visit func(datastore.Object) error) error
	Replace(ctx context.Context, object datastore.Object) error
}

// sweep may be repeated, and only ever moves things to the key that signs here.
func (r *Rotator) sweep(ctx context.Context, t *leader.Term, session *kube.Session, step rotation.Step) error {
	authorities, err := t.Authorities()
	if err != nil {
		return err
	}
	if r.Keys.Signer() != t.Registry().Trust.Rotation.Token {
		return errors.New("the leader has yet to take the new token")
	}
	if err := rewriteSecrets(ctx, r.Store, authorities); err != nil {
		return err
	}
	client, err := t.Kubernetes(session)
	if err != nil {
		return err
	}
	keyID, err := pki.KeyID(authorities.ServiceAccountKey)
	if err == nil {
		err = client.RenewAccountTokens(ctx, keyID)
	}
	if err == nil && step == rotation.Sweep {
		err = client.RevokeAllTokens(ctx)
	}
	if err == nil && step != rotation.Renew {
		err = client.PublishOnly(ctx, authorities.ClusterCA.Cert, authorities.FrontProxyCA.Cert)
	}
	return err
}

// rewriteSecrets works on etcd itself, where it sees each one's key, and no webhook can stand in its way.
func rewriteSecrets(ctx context.Context, store SecretStore, a pki.Authorities) error {
	return store.Objects(ctx, "secrets", func(secret datastore.Object) error {
		for _, old := range slices.Concat(a.Encryption[1:], a.FormerEncryption) {
			box, is := bytes.CutPrefix(secret.Value, prefixOf(old))
			if !is {
				continue
			}
			var nonce [24]byte
			plain, opens := secretbox.Open(nil, box[copy(nonce[:], box):], &nonce, (*[32]byte)(old.Secret))
			if !opens {
				slog.Warn("a Secret is damaged, and stays as it is", "key", secret.Key)
				return nil
			}
			_, _ = rand.Read(nonce[:]) // It never fails.
			secret.Value = secretbox.Seal(append(prefixOf(a.Encryption[0]), nonce[:]...), plain, &nonce, (*[32]byte)(a.Encryption[0].Secret))
			return store.Replace(ctx, secret)
		}
		return nil // It is under the new key, or under one that extraArgs has brought.
	})
}

// prefixOf is how the API server marks what it has encrypted. The nonce and the box follow.
func prefixOf(key pki.EncryptionKey) []byte { return []byte("k8s:enc:secretbox:v1:" + key.Name + ":") }
