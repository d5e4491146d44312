// Package kube is the daemon's client of the Kubernetes API.
package kube

import (
	"encoding/json"
	"net"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// The ways to the API from a node.
var (
	// BalancerURL reaches any API server that is ready.
	BalancerURL = ServerURL("127.0.0.1", cluster.BalancerPort)
	// LocalURL reaches this node's own, also while the daemon restarts.
	LocalURL = ServerURL("127.0.0.1", cluster.APIServerPort)
)

// ServerURL returns the URL of an API server.
func ServerURL(host string, port int) string {
	return "https://" + net.JoinHostPort(host, strconv.Itoa(port))
}

// Access is one identity's way to the API.
type Access struct {
	Server string
	CA     []byte
	pki.KeyPair
	// Namespace and FormerCAs are for a person's file.
	Namespace string
	FormerCAs [][]byte
}

// Kubeconfig returns a file whose cluster, user and context all carry the
// given name, so that files of several clusters merge.
func (a Access) Kubeconfig(name string) []byte {
	server := clientcmdv1.Cluster{Server: a.Server, CertificateAuthorityData: a.CA}
	if len(a.FormerCAs) > 0 {
		var digests []string
		for _, ca := range a.FormerCAs {
			digests = append(digests, api.DigestOfCA(ca))
		}
		server.Extensions = []clientcmdv1.NamedExtension{{Name: api.FormerCAsExtension, Extension: runtime.RawExtension{Raw: Encode(map[string][]string{"digests": digests})}}}
	}
	text, _ := yaml.JSONToYAML(Encode(clientcmdv1.Config{
		APIVersion:     "v1",
		Kind:           "Config",
		CurrentContext: name,
		Clusters:       []clientcmdv1.NamedCluster{{Name: name, Cluster: server}},
		AuthInfos:      []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: clientcmdv1.AuthInfo{ClientCertificateData: a.Cert, ClientKeyData: a.Key}}},
		Contexts:       []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{Cluster: name, AuthInfo: name, Namespace: a.Namespace}}},
	}))
	return text
}

// Encode writes one of Kubernetes' configuration types, none of which can fail to.
func Encode[T any](config T) []byte {
	encoded, err := json.Marshal(config)
	if err != nil {
		panic(err)
	}
	return encoded
}
