package component

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// The units of a control-plane node.
const (
	APIServerUnit         units.Name = "kube-apiserver"
	ControllerManagerUnit units.Name = "kube-controller-manager"
	SchedulerUnit         units.Name = "kube-scheduler"
	AddonsUnit            units.Name = "nodeinit-addons"
)

// KubeletClientUser is who the API server is to a kubelet.
const KubeletClientUser = "kube-apiserver-kubelet-client"

const frontProxyUser = "front-proxy-client"

// ControlPlane is what the control plane's configuration follows from.
type ControlPlane struct {
	Settings cluster.Settings
	Secrets  pki.Authorities
	// Unswept is true while a Secret may be under a former key.
	Unswept    bool
	OIDC       config.OIDC
	Address    netip.Addr
	EtcdCA     []byte
	Etcd       pki.KeyPair
	Registries registry.Settings
	// Kubernetes is the version of the oldest API server.
	Kubernetes string
	// Slow is true of a machine on which requests can take many seconds.
	Slow bool
	// ExtraArgs are the seed's.
	ExtraArgs map[config.Component][]string
	// Issue returns a certificate. The label is the same whenever the purpose is.
	Issue func(label string, ca pki.Authority, leaf pki.Leaf) pki.KeyPair
}

// APIServer returns the API server's unit. It reloads its leaves by itself, which
// matters because all voters renew theirs in the same moment.
func (c ControlPlane) APIServer() units.Spec {
	s := units.Spec{Name: APIServerUnit}
	serving := c.Issue("apiserver", c.Secrets.ClusterCA, pki.APIServer(c.Settings, c.Address))
	toKubelet := c.client("kubelet-client", pki.Client(KubeletClientUser))
	frontProxy := c.FrontProxy()
	s.Args = []string{
		"--advertise-address=" + c.Address.String(),
		fmt.Sprintf("--secure-port=%d", cluster.APIServerPort),
		"--tls-cert-file=" + s.AddLive("serving.crt", slices.Concat(serving.Cert, c.Secrets.Chain)),
		"--tls-private-key-file=" + s.AddLive("serving.key", serving.Key),
		"--client-ca-file=" + s.Add("ca.crt", c.Secrets.ClusterCAs()),
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		"--enable-bootstrap-token-auth=true",
		"--allow-privileged=true",
		"--profiling=false",
		// Without --peer-ca-file it proxies nothing, and would still write a lease every 10 s.
		"--feature-gates=UnknownVersionInteroperabilityProxy=false",
		"--service-cluster-ip-range=" + joinRanges(c.Settings.ServiceCIDR),

		"--etcd-servers=" + kube.ServerURL("127.0.0.1", cluster.EtcdClientPort),
		"--etcd-cafile=" + s.Add("etcd-ca.crt", c.EtcdCA),
		"--etcd-certfile=" + s.Add("etcd.crt", c.Etcd.Cert),
		"--etcd-keyfile=" + s.Add("etcd.key", c.Etcd.Key),
		// Each change to the keys that count restarts it by the CAs. That a former key has gone can wait for the next start.
		"--encryption-provider-config=" + s.AddLive("encryption.json", kube.Encode(c.encryption())),

		"--kubelet-certificate-authority=" + s.Add("kubelet-ca.crt", c.Secrets.KubeletCAs()),
		"--kubelet-client-certificate=" + s.AddLive("kubelet-client.crt", toKubelet.Cert),
		"--kubelet-client-key=" + s.AddLive("kubelet-client.key", toKubelet.Key),
		"--kubelet-preferred-address-types=InternalIP",

		"--service-account-issuer=https://kubernetes.default.svc." + cluster.Domain,
		"--service-account-key-file=" + s.Add("service-accounts.key", c.Secrets.ServiceAccountKeys()),
		"--service-account-signing-key-file=" + s.Add("service-account.key", c.Secrets.ServiceAccountKey),

		"--requestheader-client-ca-file=" + s.Add("front-proxy-ca.crt", c.Secrets.FrontProxyCAs()),
		"--requestheader-allowed-names=" + frontProxyUser,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + s.AddLive("front-proxy.crt", frontProxy.Cert),
		"--proxy-client-key-file=" + s.AddLive("front-proxy.key", frontProxy.Key),
		"--enable-aggregator-routing=true",

		// Open watches would otherwise hold a stopping server for a minute.
		"--shutdown-watch-termination-grace-period=1s",
		"--shutdown-send-retry-after=true",
	}
	if LeaderListsAPIServers(c.ExtraArgs) {
		s.Args = append(s.Args, "--endpoint-reconciler-type=none")
	}
	s.Args = slices.Concat(s.Args, c.audit(&s), c.authentication(&s))
	s.LastArgs = []string{c.admission(&s)}
	return s
}

// LeaderListsAPIServers is false if the seed's flags say how they are to be listed for pods.
func LeaderListsAPIServers(extra map[config.Component][]string) bool {
	return !setsAny(extra[config.Component(APIServerUnit)], "--endpoint-reconciler-type", "--advertise-address")
}

func setsAny(flags []string, names ...string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool {
		name, _, _ := strings.Cut(flag, "=")
		return slices.Contains(names, name)
	})
}

// client returns a certificate that during a rotation also passes with kubelets that have yet to renew theirs.
// Otherwise it goes without the chain, which a server would check at each request.
func (c ControlPlane) client(label string, leaf pki.Leaf) pki.KeyPair {
	pair := c.Issue(label, c.Secrets.ClusterCA, leaf)
	if len(c.Secrets.Trusted) > 1 {
		pair.Cert = slices.Concat(pair.Cert, c.Secrets.Chain)
	}
	return pair
}

// FrontProxy is who the API server is to the servers that extend it.
func (c ControlPlane) FrontProxy() pki.KeyPair {
	return c.Issue("front-proxy", c.Secrets.FrontProxyCA, pki.Client(frontProxyUser))
}

// encryption uses secretbox, which unlike AES-GCM has no limit on writes per key
// and is fast on CPUs without AES instructions.
func (c ControlPlane) encryption() apiserverv1.EncryptionConfiguration {
	readable := c.Secrets.Encryption
	if c.Unswept {
		readable = slices.Concat(readable, c.Secrets.FormerEncryption)
	}
	var keys []apiserverv1.Key
	for _, key := range readable {
		keys = append(keys, apiserverv1.Key{Name: key.Name, Secret: base64.StdEncoding.EncodeToString(key.Secret)})
	}
	return apiserverv1.EncryptionConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: apiserverv1.SchemeGroupVersion.String(), Kind: "EncryptionConfiguration"},
		Resources: []apiserverv1.ResourceConfiguration{{
			Resources: []string{"secrets"},
			Providers: []apiserverv1.ProviderConfiguration{{Secretbox: &apiserverv1.SecretboxConfiguration{Keys: keys}}},
		}},
	}
}

// ControllerManager returns the controller manager's unit.
func (c ControlPlane) ControllerManager() units.Spec {
	s := c.controller(ControllerManagerUnit)
	caCert, caKey := s.Add("ca.crt", c.Secrets.ClusterCA.Cert), s.Add("ca.key", c.Secrets.ClusterCA.Key)
	s.Args = append(s.Args,
		"--controllers=*,bootstrap-signer-controller,token-cleaner-controller",
		"--allocate-node-cidrs=true",
		"--cluster-cidr="+joinRanges(c.Settings.PodCIDR),
		"--service-cluster-ip-range="+joinRanges(c.Settings.ServiceCIDR),
		"--root-ca-file="+s.Add("roots.crt", c.Secrets.ClusterCAs()),
		"--service-account-private-key-file="+s.Add("service-account.key", c.Secrets.ServiceAccountKey),
		"--use-service-account-credentials=true",
		"--cluster-signing-kube-apiserver-client-cert-file="+caCert,
		"--cluster-signing-kube-apiserver-client-key-file="+caKey,
		"--cluster-signing-kubelet-client-cert-file="+caCert,
		"--cluster-signing-kubelet-client-key-file="+caKey,
		"--cluster-signing-kubelet-serving-cert-file="+s.Add("kubelet-ca.crt", c.Secrets.KubeletCA.Cert),
		"--cluster-signing-kubelet-serving-key-file="+s.Add("kubelet-ca.key", c.Secrets.KubeletCA.Key),
	)
	if !c.Slow {
		// No controller runs until all have their accounts, which takes 5 s at the default rate.
		s.Args = append(s.Args, "--kube-api-qps=100", "--kube-api-burst=200")
	}
	return s
}

// Scheduler returns the scheduler's unit.
func (c ControlPlane) Scheduler() units.Spec { return c.controller(SchedulerUnit) }

// LoopbackServer is a program that uses the API, and lets that judge its own callers.
func (c ControlPlane) LoopbackServer(name units.Name, user string) units.Spec {
	s := units.Spec{Name: name}
	kubeconfig := s.Add("kubeconfig", c.LocalAccess(string(name), pki.Client(user)).Kubeconfig("local"))
	// Left without a certificate, it spends seconds of a small CPU on an RSA key.
	serving := c.loopbackCertificate(name)
	s.Args = []string{
		"--kubeconfig=" + kubeconfig,
		"--authentication-kubeconfig=" + kubeconfig,
		"--authorization-kubeconfig=" + kubeconfig,
		// Left to itself it takes these from a ConfigMap, in which the API servers keep every CA that they have ever had.
		"--client-ca-file=" + s.Add("client-ca.crt", c.Secrets.ClusterCAs()),
		"--requestheader-client-ca-file=" + s.Add("front-proxy-ca.crt", c.Secrets.FrontProxyCAs()),
		"--requestheader-allowed-names=" + frontProxyUser,
		"--bind-address=127.0.0.1",
		"--tls-cert-file=" + s.Add("serving.crt", serving.Cert),
		"--tls-private-key-file=" + s.Add("serving.key", serving.Key),
		"--profiling=false",
	}
	return s
}

// controller is what the controller manager and the scheduler have in common.
func (c ControlPlane) controller(name units.Name) units.Spec {
	s := c.LoopbackServer(name, "system:"+string(name))
	// The later flag counts. This is for Prometheus, whose token the API checks.
	s.Args = append(s.Args, "--bind-address=0.0.0.0")
	// The three must fit together, and a seed's own were chosen beside upstream's.
	if !c.Slow && setsAny(c.ExtraArgs[config.Component(name)], "--leader-elect-lease-duration", "--leader-elect-renew-deadline", "--leader-elect-retry-period") {
		return s
	}
	// A holder that cannot renew works on for one period and the deadline, and the lease must outlast both.
	lease, deadline := 40*time.Second, 25*time.Second
	if c.Slow {
		// A controller that misses its lease exits, and its restart makes the machine slower still.
		lease, deadline = 75*time.Second, 60*time.Second
	}
	// Each renewal is a write to every voter's disk. A failover does not wait for the lease, since the leader frees it.
	s.Args = append(s.Args, "--leader-elect-retry-period=10s", fmt.Sprint("--leader-elect-lease-duration=", lease), fmt.Sprint("--leader-elect-renew-deadline=", deadline))
	return s
}

func (c ControlPlane) loopbackCertificate(name units.Name) pki.KeyPair {
	leaf := pki.Client(string(name))
	leaf.Hosts = []string{"localhost", "127.0.0.1"}
	return c.Issue(string(name)+"-serving", c.Secrets.KubeletCA, leaf)
}

// AddonsFormat is the format of the file that holds an AddonsConfig.
const AddonsFormat = 1

// AddonsConfig is what the daemon tells the add-ons' controllers.
type AddonsConfig struct {
	Settings cluster.Settings `json:"settings"`
	// Kubernetes is the version of the oldest API server.
	Kubernetes string            `json:"kubernetes"`
	Registries registry.Settings `json:"registries"`
	ClusterCA  []byte            `json:"clusterCA"`
	// FrontProxyCA signs the certificates of WebhookCaller and of aggregated APIs.
	FrontProxyCA []byte `json:"frontProxyCA"`
	// Serving is for a server on loopback, and ServingCA has signed it.
	Serving   pki.KeyPair `json:"serving"`
	ServingCA []byte      `json:"servingCA"`
}

// Addons returns the unit of `nodeinit addons`.
func (c ControlPlane) Addons() units.Spec {
	s := units.Spec{Name: AddonsUnit}
	// It has no use for these, and a change to them must not restart it.
	settings := c.Settings
	settings.ControlPlanes, settings.ReplaceAfter, settings.Pool, settings.TrustedNetworks, settings.Ingress = 0, 0, nil, nil, cluster.IngressSettings{}
	encoded, _ := state.Encode(AddonsFormat, AddonsConfig{ // It has no field that can fail.
		Settings: settings, Kubernetes: c.Kubernetes, Registries: c.Registries, ClusterCA: c.Secrets.ClusterCA.Cert,
		FrontProxyCA: c.Secrets.FrontProxyCAs(), Serving: c.loopbackCertificate(AddonsUnit), ServingCA: c.Secrets.KubeletCAs(),
	})
	s.Args = []string{"--config=" + s.Add("config.json", encoded), "--kubeconfig=" + s.Add("kubeconfig", c.Admin().Kubeconfig("local"))}
	return s
}

// Admin returns the identity with which add-ons are applied.
func (c ControlPlane) Admin() kube.Access {
	return c.LocalAccess("addons", pki.Client("nodeinit:addons", "system:masters"))
}

// LocalAccess returns an identity's way to this node's own API server.
func (c ControlPlane) LocalAccess(label string, leaf pki.Leaf) kube.Access {
	return kube.Access{Server: kube.LocalURL, CA: c.Secrets.ClusterCAs(), KeyPair: c.client(label, leaf)}
}
