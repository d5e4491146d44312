package worker

import (
	"context"
	"crypto/x509"
	"errors"
	"io/fs"
	"maps"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units/unitstest"
	"github.com/nodeinit/nodeinit/pkg/internal/net/apiproxy"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc/rpctest"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/internal/wire/wiretest"
)

// site is the machine w and the cluster that has admitted it. Nothing stands in the way of its kubelet.
type site struct {
	worker  Worker
	units   unitstest.Manager
	board   health.Board
	secrets pki.Secrets
	// node is the Node in Kubernetes, or nil.
	node      watch.Value[*corev1.Node]
	cniConfig watch.Value[string]
	sickURL   watch.Value[string]
	grants    watch.Value[int]
	ready     watch.Value[bool]
}

func cell[T any](value T) *watch.Value[T] {
	var v watch.Value[T]
	v.Set(value)
	return &v
}

func newSite(t *testing.T) *site {
	s, lan := &site{}, rpctest.New(t)
	var err error
	if s.secrets, err = pki.NewSecrets(); err != nil {
		t.Fatal(err)
	}
	lan.Serve(wiretest.IP("a"), lan.Full, rpc.Command(lan.Full, s.grant))
	assignment := wiretest.Voters("a")
	assignment.Name, assignment.Settings = "w", assignment.Settings.WithDefaultRanges(nil)
	s.worker = Worker{
		Dir: t.TempDir(), Client: lan.Client(lan.Worker), Units: &s.units, Limiter: s, Probes: s, AddonUnits: []units.Name{"addon"},
		Link: cell(network.Link{Address: netip.PrefixFrom(wiretest.IP("w"), 24)}), Self: cell(wiretest.Machine("w", wiretest.NonMember).Report),
		Config: cell(config.Config{}), Assignment: cell(assignment), Contact: cell(wire.Contact{Leader: wiretest.IP("a"), Admitted: true}),
		Imported: cell(true), DataChecked: cell(true), Holdings: cell(platform.Holdings(nil)),
		Target: cell(apiproxy.Target{}), ReadyServers: cell([]netip.AddrPort{netip.AddrPortFrom(wiretest.IP("a"), cluster.APIServerPort)}),
		Node: cell(component.Node{}), Health: s.board.Reporter(), SetReady: s.ready.Set, SetIssuer: func(pki.TokenID) {},
	}
	return s
}

func (s *site) grant(_ context.Context, _ rpc.Caller, request wire.CredentialRequest) (wire.Grant, error) {
	s.grants.Update(func(n *int) { *n++ })
	key, err := x509.ParsePKIXPublicKey(request.PublicKey)
	sign := func(ca pki.Authority, leaf pki.Leaf) []byte {
		cert, signErr := ca.Sign(time.Now(), leaf, key)
		err = errors.Join(err, signErr)
		return cert
	}
	grant := wire.Grant{
		ClusterCA: s.secrets.ClusterCA.Cert, KubeletCA: s.secrets.KubeletCA.Cert,
		KubeletClient: sign(s.secrets.ClusterCA, pki.KubeletClient("w")), KubeProxy: sign(s.secrets.ClusterCA, pki.KubeProxy()),
		KubeletServer: sign(s.secrets.KubeletCA, pki.KubeletServer("w", request.Address)),
	}
	return grant, err
}

func (*site) Limits(context.Context, component.Node, bool) (component.Limits, error) {
	return component.Limits{}, nil
}

func (s *site) API(kube.Access) (API, error)               { return s, nil }
func (s *site) Healthy(_ context.Context, url string) bool { return url != s.sickURL.Get() }

func (s *site) CNIConfig() ([]byte, error) {
	if text := s.cniConfig.Get(); text != "" {
		return []byte(text), nil
	}
	return nil, fs.ErrNotExist
}

func (s *site) Node(_ context.Context, name string) (corev1.Node, error) {
	if node := s.node.Get(); node != nil {
		return *node, nil
	}
	return corev1.Node{}, apierrors.NewNotFound(corev1.Resource("nodes"), name)
}

func (s *site) edit(change func(*corev1.Node)) error {
	node := s.node.Get().DeepCopy()
	change(node)
	s.node.Set(node)
	return nil
}

func (s *site) SetNodeLabels(_ context.Context, _ string, labels map[string]*string) error {
	return s.edit(func(node *corev1.Node) {
		for key, value := range labels {
			if delete(node.Labels, key); value != nil {
				node.Labels[key] = *value
			}
		}
	})
}

func (s *site) AnnotateNode(_ context.Context, _, key, value string) error {
	return s.edit(func(node *corev1.Node) { node.Annotations[key] = value })
}

// register is what the kubelet and the controller manager make of a new node.
func (s *site) register(podRange string) {
	node := &corev1.Node{Spec: corev1.NodeSpec{PodCIDR: podRange, PodCIDRs: []string{podRange}}}
	node.Labels, node.Annotations = map[string]string{}, map[string]string{}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: wiretest.IP("w").String()}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	s.node.Set(node)
}

func (s *site) expect(t *testing.T, after time.Duration, events string, ready bool) {
	t.Helper()
	watchtest.Pass(after)
	if got := s.units.Events(); got != events || s.ready.Get() != ready {
		t.Fatalf("got %q and ready %t, want %q and %t", got, s.ready.Get(), events, ready)
	}
}

// boot takes the node to Ready, and checks what it says on the way.
func (s *site) boot(t *testing.T) {
	t.Helper()
	watchtest.Run(t, s.worker.Run)
	s.expect(t, time.Second, "+containerd +kubelet", false)
	watchtest.Expect(t, &s.board, health.NodeNotReady, "not registered")
	s.register("10.244.1.0/24")
	s.expect(t, time.Second, "+flannel +kube-proxy", false)
	watchtest.Expect(t, &s.board, health.NodeNotReady, "flannel has not")
	s.cniConfig.Set(`{"subnet": "10.244.1.0/24"}`)
	s.expect(t, time.Second, "", true)
	watchtest.Expect(t, &s.board, "", "")
}

func TestTheKubeletWaitsForAllThatPodsNeed(t *testing.T) {
	for name, test := range map[string]struct {
		hinder func(*Worker)
		code   health.Code
	}{
		"the system's images":  {func(w *Worker) { w.Imported = cell(false) }, ""},
		"the latest volumes":   {func(w *Worker) { w.DataChecked = cell(false) }, health.NodeNotReady},
		"an API server":        {func(w *Worker) { w.ReadyServers = cell([]netip.AddrPort(nil)) }, health.APIUnreachable},
		"a leader":             {func(w *Worker) { w.Contact = cell(wire.Contact{}) }, ""},
		"a leader's signature": {func(w *Worker) { w.Contact = cell(wire.Contact{Leader: wiretest.IP("z"), Admitted: true}) }, health.JoinFailed},
		"its own board":        {func(w *Worker) { w.Self = cell(wiretest.Machine("w", wiretest.Moved).Report) }, ""},
		"a LAN clear of pods":  {func(w *Worker) { w.Link = cell(network.Link{Address: netip.MustParsePrefix("10.244.0.9/24")}) }, health.RangeOverlap},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t)
				test.hinder(&s.worker)
				watchtest.Run(t, s.worker.Run)
				s.expect(t, time.Minute, "+containerd", false)
				watchtest.Expect(t, &s.board, test.code, "")
			})
		})
	}
}

func TestPodsRunOnWhileTheControlPlaneIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.boot(t)
		watchtest.Cell(s.worker.Contact).Set(wire.Contact{Admitted: true})
		watchtest.Cell(s.worker.ReadyServers).Set(nil)
		s.expect(t, 10*time.Minute, "", false)
	})
}

func TestANodeThatKubernetesCallsReadyIsNotWhileAComponentIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.boot(t)
		s.sickURL.Set(component.KubeProxyHealthURL)
		s.expect(t, 10*time.Second, "", false)
		watchtest.Expect(t, &s.board, health.NodeNotReady, "kube-proxy")
	})
}

func TestADeletedNodeIsRegisteredAgainAndRebootsIntoItsNewRange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.boot(t)
		s.node.Set(nil)
		s.expect(t, 15*time.Second, "-flannel -kube-proxy -kubelet +kubelet", false)
		s.expect(t, registerWithin/2, "", false)
		s.register("10.244.7.0/24")
		s.expect(t, 5*time.Second, "reboot", false)
	})
}

func TestCertificatesAreRenewedOnlyOnceTheyDoNotFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.boot(t)
		expectGrants := func(when string, want int) {
			t.Helper()
			if watchtest.Pass(time.Minute); s.grants.Get() != want {
				t.Fatalf("%s it has asked %d times", when, s.grants.Get())
			}
		}
		expectGrants("at first", 1)
		watchtest.Cell(s.worker.Link).Set(network.Link{Address: netip.PrefixFrom(wiretest.IP("x"), 24)})
		expectGrants("with a new address", 2)
		watchtest.Cell(s.worker.Assignment).Update(func(a *wire.Assignment) { a.ClusterID = "restored" })
		expectGrants("after a restore", 3)
	})
}

func TestAReflashedNodeGetsItsSeedsLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		watchtest.Cell(s.worker.Config).Set(config.Config{Labels: map[string]string{"room": "attic"}})
		s.boot(t)
		if got, want := s.node.Get().Labels, s.worker.Node.Get().Labels(); got["room"] != "attic" || !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestARemovedNodeStopsAllThatHasItsIdentity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.boot(t)
		_ = s.units.Ensure(t.Context(), units.Spec{Name: "addon"})
		watchtest.Cell(s.worker.Contact).Set(wire.Contact{Admitted: true, Removed: true})
		s.expect(t, 0, "+addon -flannel -kube-proxy -kubelet -addon", false)
		if got := s.worker.Node.Get(); got.Name != "" {
			t.Errorf("add-ons are still given the credentials of %s", got.Name)
		}
	})
}
