//go:build linux

package main

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// challenges notes the password that each of its hosts is offered.
type challenges map[string]string

func (c challenges) PullImage(_ context.Context, _ string, login func(string) (string, string, error), _ *cri.PodSandboxConfig, _ string) (_ string, err error) {
	for host := range c {
		if _, c[host], err = login(host); err != nil {
			return "", err
		}
	}
	return "", nil
}

func (challenges) UpdateImage(context.Context, string) error { return nil }

func TestAPullSecretGoesOnlyToItsRegistry(t *testing.T) {
	for image, want := range map[string]challenges{
		"nginx":                  {"registry-1.docker.io": "the pod's", "mirror.test": "the mirror's", "open-mirror.test": ""},
		"own.test:5000/app:v1":   {"own.test:5000": "the pod's", "own.test": "", "blobs.own.test:5000": "", "registry-1.docker.io": ""},
		"mirror.test/team/app:1": {"mirror.test": "the pod's"},
	} {
		got := maps.Clone(want)
		p := pulls{puller: got}
		if err := json.Unmarshal([]byte(`{"registry": {"configs": {"mirror.test": {"auth": {"username": "nodes", "password": "the mirror's"}}}}}`), &p.config); err != nil {
			t.Fatal(err)
		}
		for host := range got {
			got[host] = "not asked"
		}
		_, err := p.PullImage(t.Context(), &cri.PullImageRequest{Image: &cri.ImageSpec{Image: image}, Auth: &cri.AuthConfig{Username: "pod", Password: "the pod's"}})
		if err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", image, got, err, want)
		}
	}
}

func TestTheDefaultProfileTakesNoGrantBack(t *testing.T) {
	adds := func(names ...string) *cri.Capability { return &cri.Capability{AddCapabilities: names} }
	for what, c := range map[string]struct {
		security   *cri.LinuxContainerSecurityContext
		unconfined bool
	}{
		"no settings":          {nil, false},
		"from before seccomp":  {&cri.LinuxContainerSecurityContext{Seccomp: &cri.SecurityProfile{ProfileType: cri.SecurityProfile_Unconfined}}, true},
		"a VPN":                {&cri.LinuxContainerSecurityContext{Capabilities: adds("NET_ADMIN")}, false},
		"a FUSE mount":         {&cri.LinuxContainerSecurityContext{Capabilities: adds("CHOWN", "sys_admin")}, true},
		"a process monitor":    {&cri.LinuxContainerSecurityContext{NamespaceOptions: &cri.NamespaceOption{Pid: cri.NamespaceMode_NODE}}, true},
		"it asks for that one": {&cri.LinuxContainerSecurityContext{Capabilities: adds("SYS_ADMIN"), Apparmor: &cri.SecurityProfile{}}, false},
	} {
		if got := outgrowsDefaultProfile(c.security, nil); got != c.unconfined {
			t.Errorf("%s: got %t", what, got)
		}
	}
	for path, want := range map[string]bool{"/sys": true, "/sys/class/gpio": true, "/system": false} {
		if got := outgrowsDefaultProfile(nil, []*cri.Mount{{HostPath: path}}); got != want {
			t.Errorf("with %s mounted: got %t", path, got)
		}
	}
}

func TestOnlyContainerdKnowsTheProxy(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://nodes:hunter2@proxy.test:3128")
	t.Setenv("NO_PROXY", ".lan")
	if err := keepProxyPrivate(); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(strings.Join(os.Environ(), " "), "hunter2") {
		t.Error("a child would inherit the proxy's password")
	}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://registry.test/v2/", nil)
	if proxy, err := http.ProxyFromEnvironment(request); err != nil || proxy == nil || proxy.Host != "proxy.test:3128" {
		t.Errorf("a pull goes through %v, %v", proxy, err)
	}
}
