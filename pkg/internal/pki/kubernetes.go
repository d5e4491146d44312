package pki

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

const (
	year = 365 * 24 * time.Hour
	// internalLifetime is for certificates that only the cluster's own clocks judge.
	internalLifetime = year
	// ExternalLifetime is for those that meet a laptop, whose clock may be years
	// ahead of a cluster that was switched off and has no source of time.
	ExternalLifetime = 10 * year
)

// Secrets are the keys of Kubernetes that go with one token. The first are random, and kept sealed in etcd.
type Secrets struct {
	ClusterCA Authority `json:"clusterCA"`
	// KubeletCA is apart from ClusterCA because a node names its own address,
	// and must not get a certificate that passes for the API server's.
	KubeletCA         Authority `json:"kubeletCA"`
	FrontProxyCA      Authority `json:"frontProxyCA"`
	ServiceAccountKey []byte    `json:"serviceAccountKey"`
	// EncryptionKey encrypts Kubernetes Secrets at rest.
	EncryptionKey []byte `json:"encryptionKey"`
}

// NewSecrets makes the secrets of a new cluster.
func NewSecrets() (Secrets, error) {
	s := Secrets{EncryptionKey: make([]byte, secretSize)}
	var errs [5]error
	s.ClusterCA, errs[0] = NewAuthority("kubernetes")
	s.KubeletCA, errs[1] = NewAuthority("kubelet")
	s.FrontProxyCA, errs[2] = NewAuthority("front-proxy")
	_, s.ServiceAccountKey, errs[3] = newKey()
	_, errs[4] = rand.Read(s.EncryptionKey)
	return s, errors.Join(errs[:]...)
}

// APIServer is valid wherever the API can be reached, so a moving VIP reissues nothing.
func APIServer(settings cluster.Settings, own netip.Addr) Leaf {
	hosts := []string{
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + cluster.Domain,
		"localhost", "127.0.0.1", settings.APIServiceAddress().String(), own.String(),
	}
	if settings.VIP.IsValid() {
		hosts = append(hosts, settings.VIP.String())
	}
	return Leaf{CommonName: "kube-apiserver", Hosts: slices.Concat(hosts, settings.APINames), Lifetime: ExternalLifetime}
}

// Person is the identity in a kubeconfig. Its group has its rights.
func Person(name, group string, lifetime time.Duration) Leaf {
	return Leaf{CommonName: name, Groups: []string{group}, Lifetime: lifetime}
}

// Client is the identity of a component.
func Client(user string, groups ...string) Leaf {
	return Leaf{CommonName: user, Groups: groups, Lifetime: internalLifetime}
}

// KubeletClient is a node's identity, as the Node authorizer knows it.
func KubeletClient(node string) Leaf { return Client(cluster.NodeHolder(node), "system:nodes") }

// KubeletServer is what the API server checks for logs and exec.
func KubeletServer(node string, address netip.Addr) Leaf {
	leaf := KubeletClient(node)
	leaf.Hosts = []string{node, address.String()}
	return leaf
}

// Cache is what an edge node's cache shows its callers. It names that node's address alone, and so passes for no API server.
func Cache(address netip.Addr) Leaf {
	return Leaf{CommonName: "nodeinit-cache", Hosts: []string{address.String()}, Lifetime: ExternalLifetime}
}

// KubeProxy is the user that Kubernetes' own roles give kube-proxy's rights to.
func KubeProxy() Leaf { return Client(cluster.ProxyHolder) }

// KeyID is how a service account's token names the key that signed it.
func KeyID(key []byte) (string, error) {
	block, _ := pem.Decode(key)
	if block == nil {
		return "", errors.New("not a PEM key")
	}
	private, err := x509.ParseECPrivateKey(block.Bytes)
	if err != nil {
		return "", err
	}
	public, err := x509.MarshalPKIXPublicKey(private.Public())
	sum := sha256.Sum256(public)
	return base64.RawURLEncoding.EncodeToString(sum[:]), err
}
