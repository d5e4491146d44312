package leader

import (
	"errors"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestWhatTheLeaderIssuesToAWorker(t *testing.T) {
	secrets, secretsErr := pki.NewSecrets()
	_, key, keyErr := pki.NewKey()
	keys, keysErr := pki.NewKeyring("home", pki.NewToken())
	record := datastore.ClusterRecord{Settings: assigned().Settings}
	if err := errors.Join(secretsErr, keyErr, keysErr, record.SealSecrets(keys, secrets)); err != nil {
		t.Fatal(err)
	}
	o := &Term{ctx: t.Context(), keys: keys}
	o.snapshot.Set(snapshot{registry: datastore.Registry{
		Revision: 7, Cluster: record,
		Nodes: []datastore.NodeRecord{{ID: "w", Name: "pi", Address: ip("w")}},
	}})
	leader := &Leader{ClusterName: "home", Keys: keys, Self: new(watch.Value[wire.Report])}
	leader.term.Store(o)
	worker := rpc.Caller{Peer: pki.Peer{ID: "w"}}

	grant, grantErr := leader.Credentials(t.Context(), worker, wire.CredentialRequest{PublicKey: key, Address: ip("w")})
	cert, certErr := pki.ParseCertificate(grant.KubeletClient)
	if err := errors.Join(grantErr, certErr); err != nil {
		t.Fatal(err)
	}
	if got := cert.Subject.String(); got != "SERIALNUMBER=7,CN=system:node:pi,OU=system:node:pi,O=system:nodes" {
		t.Errorf("the worker is %s", got)
	}
	if _, err := leader.Credentials(t.Context(), worker, wire.CredentialRequest{PublicKey: key, Address: ip("a")}); err == nil {
		t.Error("certified for another address")
	}
	if _, err := leader.Credentials(t.Context(), rpc.Caller{Peer: pki.Peer{ID: "x"}}, wire.CredentialRequest{PublicKey: key}); err == nil {
		t.Error("certified a node that never checked in")
	}
	if _, err := leader.CheckIn(t.Context(), worker, wire.CheckIn{Report: machine("a").Report}); err == nil {
		t.Error("took a check-in for another node")
	}

	removed := o.Registry().After(o.Registry().RevokingDeleted(datastore.Change{Delete: []cluster.NodeID{"w"}}, time.Now())).Revocations()
	for name, cert := range map[string][]byte{"kubelet": grant.KubeletClient, "kube-proxy": grant.KubeProxy} {
		if pki.IsVoid(cert, o.Registry().Revocations()) || !pki.IsVoid(cert, removed) {
			t.Errorf("the certificate of its %s does not end with its record", name)
		}
	}
}
