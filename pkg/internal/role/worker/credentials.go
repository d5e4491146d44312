package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// credentials are the node's Kubernetes certificates and their key, which never leaves it.
type credentials struct {
	// ClusterID tells certificates from before a restore, whose CA may be another.
	ClusterID string     `json:"clusterID"`
	Key       []byte     `json:"key"`
	Grant     wire.Grant `json:"grant"`
}

func credentialsFile(dir string) state.File[credentials] {
	return state.File[credentials]{Path: filepath.Join(dir, "credentials.json"), Format: 1}
}

// fit reports whether the certificates are for this name and address, and in the first half of their life.
func (c credentials) fit(now time.Time, name string, address netip.Addr) bool {
	g := c.Grant
	return pki.KubeletClient(name).Fits(now, g.KubeletClient, g.ClusterCA) &&
		pki.KubeletServer(name, address).Fits(now, g.KubeletServer, g.KubeletCA) &&
		pki.KubeProxy().Fits(now, g.KubeProxy, g.ClusterCA)
}

// stand reports whether the cluster still takes the certificates.
func (c credentials) stand(a wire.Assignment) bool {
	g := c.Grant
	return c.ClusterID == a.ClusterID && g.Issuer == a.Keys.Issuer && !pki.IsVoid(g.KubeletClient, a.Revoked) && !pki.IsVoid(g.KubeProxy, a.Revoked)
}

// Forget deletes the stored certificates, for a node that is to take no more orders from their CA.
func Forget(dir string) error { return os.RemoveAll(credentialsFile(dir).Path) }

var errNoLeader = errors.New("no leader to ask")

// renewCredentials asks the leader for new certificates if those held do not fit.
func (w *Worker) renewCredentials(ctx context.Context, assignment wire.Assignment, address netip.Addr, contact wire.Contact) error {
	// It is the control plane's clock that judges them.
	if w.credentials.stand(assignment) && w.credentials.fit(time.Now().Add(contact.ClockOffset), assignment.Name, address) {
		return nil
	}
	if !contact.Leader.IsValid() {
		return errNoLeader
	}
	key, publicKey, err := pki.NewKey()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, w.Slowness.Stretch(10*time.Second))
	defer cancel()
	request := wire.CredentialRequest{PublicKey: publicKey, Address: address}
	grant, err := rpc.Trusted(rpc.Post[wire.Grant](ctx, w.Client, contact.Leader.String(), wire.RouteCredentials, request))
	if err != nil {
		return fmt.Errorf("the leader at %s gives this node no certificates: %w", contact.Leader, err)
	}
	w.credentials = credentials{ClusterID: assignment.ClusterID, Key: key, Grant: grant}
	// On a full disk they still serve until the next boot.
	if err := credentialsFile(w.Dir).Save(w.credentials); err != nil {
		slog.Warn("cannot store this node's certificates", "error", err)
	}
	return nil
}
