package ingress

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/acme"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/localca"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// The root is a Secret, so it is encrypted in etcd and comes back with a backup.
const rootSecret, rootLabel = "nodeinit-local-ca", "nodeinit.internal/local-ca"

func stampOf(r datastore.Registry) localca.Stamp {
	return localca.Stamp{Token: string(r.Trust.Rotation.Token), AfterTheft: string(r.Trust.AfterTheft), Restored: r.Trust.Restored}
}

// loadAuthority makes the root if there is none, or if a thief may have it. Then ACME's keys go too.
func loadAuthority(ctx context.Context, client *kube.Client, clusterName string, now localca.Stamp) (*localca.Authority, error) {
	found, err := client.SystemSecrets(ctx, rootLabel)
	if err != nil {
		return nil, err
	}
	secret := corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: rootSecret, Labels: map[string]string{rootLabel: ""}},
	}
	var pair routes.KeyPair
	var seen localca.Stamp
	for _, s := range found {
		if s.Name == rootSecret {
			secret.ResourceVersion, pair = s.ResourceVersion, routes.KeyPair{Chain: string(s.Data["ca.crt"]), Key: string(s.Data["ca.key"])}
			err = json.Unmarshal(s.Data["stamp"], &seen)
		}
	}
	exists := secret.ResourceVersion != ""
	if err == nil && (!exists || seen.MayBeStolen(now)) {
		slog.Info("making the root for names under .local", "replaces", exists)
		if pair, err = localca.New(clusterName, time.Now()); err == nil && exists {
			err = forgetACME(ctx, client)
		}
	}
	if err == nil && (!exists || seen != now) {
		secret.Data = map[string][]byte{"ca.crt": []byte(pair.Chain), "ca.key": []byte(pair.Key), "stamp": kube.Encode(now)}
		err = client.Save(ctx, &secret)
	}
	var authority *localca.Authority
	if err == nil {
		authority, err = localca.Open(pair)
	}
	if err != nil {
		return nil, fmt.Errorf("use the Secret kube-system/%s: %w", rootSecret, err)
	}
	return authority, nil
}

func forgetACME(ctx context.Context, client *kube.Client) error {
	store, err := acme.OpenStore(ctx, client)
	if err != nil {
		return err
	}
	return store.Delete(ctx, "")
}
