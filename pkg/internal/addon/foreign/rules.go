// Package foreign lets machines that do not run our image join by kubeadm.
package foreign

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	nodeUser  = "system:node:"
	tokenUser = "system:bootstrap:"
)

// node is what is kept of a Node.
type node struct {
	name      string
	ready     bool
	addresses []netip.Addr
}

func keepOfNode(n corev1.Node) node {
	kept := node{name: n.Name, ready: kube.ReadyCondition(n).Status == corev1.ConditionTrue}
	for _, given := range n.Status.Addresses {
		if address, err := netip.ParseAddr(given.Address); err == nil {
			kept.addresses = append(kept.addresses, address)
		}
	}
	return kept
}

// world is what a request is judged against.
type world struct {
	ours     []wire.PeerStatus
	external []cluster.ExternalNode
	nodes    []node
	vip      netip.Addr
}

// verdict is zero for a request that is not ours to judge, or not yet.
type verdict struct {
	approve bool
	denial  string
	// admit is to be recorded before the request is approved.
	admit cluster.ExternalNode
}

func deny(format string, name string) verdict { return verdict{denial: fmt.Sprintf(format, name)} }

// concerns is false for the requests that are left to the cluster's administrator.
func (w world) concerns(spec certificatesv1.CertificateSigningRequestSpec) bool {
	forClient := spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName
	if strings.HasPrefix(spec.Username, tokenUser) {
		return forClient && slices.Contains(spec.Groups, Group)
	}
	return (forClient || spec.SignerName == certificatesv1.KubeletServingSignerName) &&
		slices.ContainsFunc(w.external, func(g cluster.ExternalNode) bool { return nodeUser+g.Name == spec.Username })
}

// approve lets a token name one new node, and that node get certificates for itself alone.
func (w world) approve(spec certificatesv1.CertificateSigningRequestSpec) verdict {
	token, byToken := strings.CutPrefix(spec.Username, tokenUser)
	request, name, ok := parse(spec.Request)
	forClient := spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName
	switch {
	case !w.concerns(spec):
		return verdict{}
	case !ok:
		return deny("%s may ask only for a node's certificate", spec.Username)
	case byToken:
		return w.approveNewcomer(cluster.ExternalNode{Name: name, Token: token})
	case nodeUser+name != spec.Username:
		return deny("%s may ask only for its own certificates", spec.Username)
	case forClient:
		return verdict{approve: true}
	}
	return w.approveServer(name, request)
}

func parse(text []byte) (_ *x509.CertificateRequest, node string, ok bool) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, "", false
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, "", false
	}
	node, ok = strings.CutPrefix(request.Subject.CommonName, nodeUser)
	return request, node, ok && cluster.IsNodeName(node) && slices.Equal(request.Subject.Organization, []string{"system:nodes"})
}

func (w world) approveNewcomer(newcomer cluster.ExternalNode) verdict {
	registered := slices.ContainsFunc(w.nodes, func(n node) bool { return n.name == newcomer.Name })
	if i := slices.IndexFunc(w.external, func(g cluster.ExternalNode) bool { return g.Token == newcomer.Token }); i >= 0 {
		// A join that failed halfway may be repeated.
		if w.external[i].Name == newcomer.Name && !registered {
			return verdict{approve: true}
		}
		return deny("this token has been used for %s: run `nodeinit join-command` for each machine", w.external[i].Name)
	}
	if registered || slices.ContainsFunc(w.ours, func(s wire.PeerStatus) bool { return s.Name == newcomer.Name }) {
		return deny("the name %s is taken: give kubeadm another --node-name, or remove that node first", newcomer.Name)
	}
	return verdict{approve: true, admit: newcomer}
}

// approveServer waits where an address may yet turn out to be the node's, as after a new lease.
func (w world) approveServer(name string, request *x509.CertificateRequest) verdict {
	if len(request.EmailAddresses)+len(request.URIs) > 0 || slices.ContainsFunc(request.DNSNames, func(host string) bool { return host != name }) {
		return deny("%s may have no other name in its certificate", name)
	}
	for _, ip := range request.IPAddresses {
		address, _ := netip.AddrFromSlice(ip)
		if address = address.Unmap(); !address.IsGlobalUnicast() || address == w.vip || cluster.EdgeRange.Contains(address) {
			return deny("%s cannot be a node's address", address.String())
		}
		listed := slices.ContainsFunc(w.nodes, func(n node) bool { return n.name == name && slices.Contains(n.addresses, address) })
		anothers := slices.ContainsFunc(w.nodes, func(n node) bool { return n.name != name && n.ready && slices.Contains(n.addresses, address) }) ||
			slices.ContainsFunc(w.ours, func(s wire.PeerStatus) bool { return s.Live() && s.Address == address })
		if !listed || anothers {
			return verdict{}
		}
	}
	return verdict{approve: true}
}
