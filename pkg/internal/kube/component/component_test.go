package component

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

func allSpecs() []units.Spec {
	settings := cluster.Settings{}.WithDefaultRanges(nil)
	address := netip.MustParseAddr("192.0.2.1")
	plane := ControlPlane{Settings: settings, Address: address, Issue: func(label string, _ pki.Authority, _ pki.Leaf) pki.KeyPair {
		return pki.KeyPair{Cert: []byte(label)}
	}}
	node := Node{ID: "0a", Name: "a", Address: address, Settings: settings, Seed: config.Config{
		Zone: "attic", Labels: map[string]string{"b": "2", "a": "1", kube.IDLabel: "forged"},
	}}
	return []units.Spec{plane.APIServer(), plane.ControllerManager(), plane.Scheduler(), plane.Addons(), node.Kubelet(), node.KubeProxy(), node.Flannel()}
}

func TestEveryFileThatAFlagNamesIsWritten(t *testing.T) {
	for _, spec := range allSpecs() {
		written := map[string][]byte{}
		for _, file := range spec.Files {
			if other, twice := written[spec.Name.Path(file.Name)]; twice && !bytes.Equal(other, file.Content) {
				t.Errorf("%s has two files called %s", spec.Name, file.Name)
			}
			written[spec.Name.Path(file.Name)] = file.Content
		}
		for _, arg := range spec.Args {
			_, value, _ := strings.Cut(arg, "=")
			if _, found := written[value]; strings.HasPrefix(value, units.RunDir) && !found {
				t.Errorf("%s: nothing writes %s", spec.Name, arg)
			}
		}
	}
}

func TestFlagsThatPromisesRestOn(t *testing.T) {
	specs := allSpecs()
	for _, test := range []struct {
		unit units.Name
		arg  string
	}{
		{APIServerUnit, "--authorization-mode=Node,RBAC"},
		{APIServerUnit, "--enable-admission-plugins=NodeRestriction"},
		{APIServerUnit, "--advertise-address=192.0.2.1"},
		{KubeletUnit, "--node-ip=192.0.2.1"},
		{KubeletUnit, "--node-labels=a=1,b=2,nodeinit.internal/id=0a,nodeinit.internal/native=true,topology.kubernetes.io/zone=attic"},
		{FlannelUnit, "--address=192.0.2.1"},
	} {
		if !slices.ContainsFunc(specs, func(s units.Spec) bool {
			return s.Name == test.unit && slices.Contains(slices.Concat(s.LiveArgs, s.Args), test.arg)
		}) {
			t.Errorf("%s lacks %s", test.unit, test.arg)
		}
	}
}

// One that lacks either asks the API for it: it would trust every former CA, and on a slow machine exit when that times out.
func TestAControllerIsGivenItsCAs(t *testing.T) {
	for _, spec := range allSpecs()[1:3] {
		for _, flag := range []string{"--client-ca-file=", "--requestheader-client-ca-file="} {
			if !slices.ContainsFunc(spec.Args, func(arg string) bool { return strings.HasPrefix(arg, flag) }) {
				t.Errorf("%s lacks %s", spec.Name, flag)
			}
		}
	}
}

func TestASlowMachinesControllerManagerIsPatient(t *testing.T) {
	for arg, whenSlow := range map[string]bool{
		"--leader-elect-lease-duration=1m15s": true,
		"--kube-api-qps=100":                  false,
	} {
		for _, slow := range []bool{false, true} {
			plane := ControlPlane{Slow: slow, Issue: func(string, pki.Authority, pki.Leaf) pki.KeyPair { return pki.KeyPair{} }}
			if has := slices.Contains(plane.ControllerManager().Args, arg); has != (slow == whenSlow) {
				t.Errorf("slow is %t, and having %s is %t", slow, arg, has)
			}
		}
	}
}

func TestTheSeedsOwnFlagsForLeasesAndEndpointsAreNotContradicted(t *testing.T) {
	for _, own := range []bool{false, true} {
		plane := ControlPlane{Issue: func(string, pki.Authority, pki.Leaf) pki.KeyPair { return pki.KeyPair{} }}
		if own {
			plane.ExtraArgs = map[config.Component][]string{"kube-scheduler": {"--leader-elect-lease-duration=20s"}, "kube-apiserver": {"--advertise-address=192.0.2.9"}}
		}
		if slices.Contains(plane.Scheduler().Args, "--leader-elect-renew-deadline=25s") == own || slices.Contains(plane.APIServer().Args, "--endpoint-reconciler-type=none") == own {
			t.Errorf("with flags of the seed's (%t), it has %q and %q", own, plane.Scheduler().Args, plane.APIServer().Args)
		}
	}
}
