// Package component configures Kubernetes' components and the container runtime, as units.
package component

import (
	"maps"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	proxyv1 "k8s.io/kube-proxy/config/v1alpha1"
	kubeletv1 "k8s.io/kubelet/config/v1beta1"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// The units of every node.
const (
	ContainerdUnit units.Name = "containerd"
	KubeletUnit    units.Name = "kubelet"
	KubeProxyUnit  units.Name = "kube-proxy"
	FlannelUnit    units.Name = "flannel"
)

// ContainerdSocket is where containerd listens.
const ContainerdSocket = "/run/containerd/containerd.sock"

// CNIConfig is written by flannel once it has the node's pod range. It is deleted at each boot.
const CNIConfig = "/etc/cni/net.d/10-flannel.conflist"

// Where components say whether they work, at their default ports.
const (
	KubeletHealthURL   = "http://127.0.0.1:10248/healthz"
	KubeProxyHealthURL = "http://127.0.0.1:10256/livez"
)

// podResolvConf points at the host's resolver, which follows DHCP without
// restarts and fails fast when there is no upstream.
const podResolvConf = "/usr/share/nodeinit/pod-resolv.conf"

// Node is what the configuration of a node's own components follows from.
type Node struct {
	ID       cluster.NodeID
	Name     string
	Link     string
	Address  netip.Addr
	Seed     config.Config
	Settings cluster.Settings
	Grant    wire.Grant
	Key      []byte
	// CacheDir is set on an edge node.
	CacheDir string
	Limits   Limits

	CgroupV1, CanLowerOOMScore bool
	Slowness                   cluster.Slowness
}

// Access returns the node's own identity, by way of the balancer or the cache.
func (n Node) Access() kube.Access { return n.access(n.Grant.KubeletClient) }

// NetworkAccess returns the identity that all nodes share for Services and policies.
func (n Node) NetworkAccess() kube.Access { return n.access(n.Grant.KubeProxy) }

func (n Node) access(cert []byte) kube.Access {
	server := kube.BalancerURL
	if n.IsEdge() {
		server = kube.ServerURL(n.Address.String(), cluster.CachePort)
	}
	return kube.Access{Server: server, CA: n.Grant.ClusterCA, KeyPair: pki.KeyPair{Cert: cert, Key: n.Key}}
}

// Kubelet returns the kubelet's unit.
func (n Node) Kubelet() units.Spec {
	s := units.Spec{Name: KubeletUnit}
	c := kubeletv1.KubeletConfiguration{
		TypeMeta:                 metav1.TypeMeta{APIVersion: kubeletv1.SchemeGroupVersion.String(), Kind: "KubeletConfiguration"},
		TLSCertFile:              s.Add("serving.crt", n.Grant.KubeletServer),
		TLSPrivateKeyFile:        s.Add("serving.key", n.Key),
		ContainerRuntimeEndpoint: "unix://" + ContainerdSocket,
		CgroupDriver:             "systemd",
		ClusterDNS:               []string{n.Settings.DNSAddress().String()},
		ClusterDomain:            cluster.Domain,
		ResolverConfig:           new(podResolvConf),
		SeccompDefault:           new(n.Settings.SeccompDefault),
		FailSwapOn:               new(false),
		FailCgroupV1:             new(!n.CgroupV1),
		OOMScoreAdj:              n.oomScore(),
		RuntimeRequestTimeout:    metav1.Duration{Duration: n.Slowness.Stretch(2 * time.Minute)},
		// These chains are for iptables, which the image does not have.
		MakeIPTablesUtilChains: new(false),
	}
	c.Authentication.X509.ClientCAFile = s.Add("ca.crt", n.Grant.ClusterCA)
	if n.IsEdge() {
		n.moveToEdge(&c)
	}
	var taints []corev1.Taint
	for _, taint := range n.Seed.Taints {
		taints = append(taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
	}
	// The kubelet uses its taints and labels only as it registers. Later the leader sets the first, and the daemon the second.
	s.LiveArgs = []string{"--node-labels=" + n.Labels().String()}
	s.Args = []string{
		"--config=" + n.Limits.addConfig(&s, c, taints),
		"--kubeconfig=" + s.Add("kubeconfig", n.Access().Kubeconfig("local")),
		"--hostname-override=" + n.Name,
		"--node-ip=" + n.Address.String(),
	}
	return s
}

// Labels returns the labels that the node gives itself.
func (n Node) Labels() labels.Set {
	set := labels.Set{}
	maps.Copy(set, n.Seed.Labels)
	set[kube.IDLabel], set[kube.NativeLabel] = string(n.ID), "true"
	if n.IsEdge() {
		set[kube.EdgeLabel] = "true"
	}
	if n.Seed.Zone != "" {
		set[corev1.LabelTopologyZone] = n.Seed.Zone
	}
	return set
}

// oomScore is nil for the component's own default.
func (n Node) oomScore() *int32 {
	if n.CanLowerOOMScore {
		return nil
	}
	return new(int32(0))
}

// KubeProxy returns kube-proxy's unit.
func (n Node) KubeProxy() units.Spec {
	s := units.Spec{Name: KubeProxyUnit}
	c := proxyv1.KubeProxyConfiguration{
		TypeMeta:         metav1.TypeMeta{APIVersion: proxyv1.SchemeGroupVersion.String(), Kind: "KubeProxyConfiguration"},
		Mode:             "nftables",
		HostnameOverride: n.Name,
		BindAddress:      n.Address.String(),
		ClusterCIDR:      joinRanges(n.Settings.PodCIDR),
		// Every address, so that node ports answer on the VIP too.
		// Loopback counts only by name. It is where containerd pulls from a registry inside the cluster.
		NodePortAddresses: []string{"0.0.0.0/0", "127.0.0.0/8"},
		FeatureGates:      map[string]bool{"KubeProxyNFTablesLocalhostNodePorts": true},
		OOMScoreAdj:       n.oomScore(),
		// The kernel sizes the table by memory, which suits small machines better than by cores.
		Conntrack: proxyv1.KubeProxyConntrackConfiguration{MaxPerCore: new(int32(0))},
	}
	if n.Settings.DualStack() {
		c.NodePortAddresses = append(c.NodePortAddresses, "::/0", "::1/128")
	}
	c.ClientConnection.Kubeconfig = s.Add("kubeconfig", n.NetworkAccess().Kubeconfig("local"))
	s.Args = []string{"--config=" + s.Add("config.json", kube.Encode(c))}
	return s
}

type flannelConfig struct {
	Network netip.Prefix
	Backend flannelBackend
}

type flannelBackend struct {
	Type          string
	VNI, Port     int
	DirectRouting bool
}

// Flannel returns flannel's unit. It has the node's own identity: a shared one
// would let any worker redirect the routes to every other.
func (n Node) Flannel() units.Spec {
	s := units.Spec{Name: FlannelUnit}
	// Windows knows no other VNI and port.
	network := flannelConfig{n.Settings.PodCIDR[0], flannelBackend{Type: "vxlan", VNI: 4096, Port: 4789, DirectRouting: true}}
	s.Args = []string{
		"--kubeconfig=" + s.Add("kubeconfig", n.Access().Kubeconfig("local")),
		"--net-config=" + s.Add("network.json", kube.Encode(network)),
		"--cni-config=" + CNIConfig,
		"--node-name=" + n.Name,
		"--link=" + n.Link,
		"--services=" + n.Settings.ServiceCIDR[0].String(),
		"--address=" + n.Address.String(),
	}
	if n.Settings.DualStack() {
		s.Args = append(s.Args, "--ipv6-pods="+n.Settings.PodCIDR[1].String(), "--ipv6-services="+n.Settings.ServiceCIDR[1].String())
	}
	return s
}

// DirectAccess is Access without an edge node's cache, whose answers may be old.
func (n Node) DirectAccess() kube.Access {
	access := n.Access()
	access.Server = kube.BalancerURL
	return access
}

func joinRanges(ranges []netip.Prefix) string {
	texts := make([]string, len(ranges))
	for i, r := range ranges {
		texts[i] = r.String()
	}
	return strings.Join(texts, ",")
}
