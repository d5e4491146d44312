package cache

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const (
	pods    = "/api/v1/pods?fieldSelector=spec.nodeName%3Dn"
	secret  = "/api/v1/namespaces/shop/secrets/key"
	token   = "POST /api/v1/namespaces/shop/serviceaccounts/till/token"
	missing = "503 "
)

func (s *site) save() {
	s.Helper()
	for _, held := range s.store.slots {
		held.restUntil = time.Time{}
	}
	s.must(s.store.flush(time.Now()))
}

func (s *site) reboot() {
	s.save()
	s.open(s.store.dir)
}

func TestAListFollowsItsWatchAndOutlivesAReboot(t *testing.T) {
	s := newSite(t)
	s.online(kubelet, pods+"&limit=500&resourceVersion=0", 200, listOf(10, object("a", 1), object("b", 2)))
	events := []string{happened("DELETED", object("a", 11)), happened("ADDED", object("c", 12)), happened("MODIFIED", object("b", 13))}
	s.expect(s.online(kubelet, pods+"&watch=true&resourceVersion=10", 200, events...), strings.Join(events, "\n"))
	// A second watch, which lags, undoes nothing.
	s.online(kubelet, pods+"&watch=true&resourceVersion=9", 200, happened("ADDED", object("a", 10)))
	s.reboot()
	s.expect(s.offline(kubelet, pods), listOf(13, object("b", 13), object("c", 12)))
	s.expect(s.offline(kubeProxy, pods), missing)
	s.expect(s.offline(kubelet, "/api/v1/pods"), missing)
	s.expect(s.offline(kubelet, "PUT "+pods), missing)
	s.expect(s.online(kubelet, pods, 500, "{}"), `"name":"c"`)
}

func TestAWatchFromBeyondTheListMakesItsCallerListAgain(t *testing.T) {
	s := newSite(t)
	s.online(kubelet, pods, 200, listOf(10, object("a", 1)))
	s.expect(s.online(kubelet, pods+"&watch=true&resourceVersion=20", 200, happened("ADDED", object("b", 21))), "410 ")
	s.online(kubelet, pods, 200, listOf(22))
	s.expect(s.offline(kubelet, pods), listOf(22))
}

func TestEndpointsFromBeforeAnOutageStayUntilTheClusterHasCaughtUp(t *testing.T) {
	const slices = "/apis/discovery.k8s.io/v1/endpointslices"
	s := newSite(t)
	s.online(kubeProxy, slices, 200, listOf(10, object("ready", 1)))
	s.reboot()
	s.uplink.settledAt.Set(time.Now().Add(settling))
	s.expect(s.online(kubeProxy, slices, 200, listOf(20)), "ready")
	s.uplink.settledAt.Set(time.Now())
	s.expect(s.online(kubeProxy, slices+"?watch=1&resourceVersion=10", 200), "410 ")
	s.expect(s.online(kubeProxy, slices, 200, listOf(30)), listOf(30))
	s.expect(s.online(kubeProxy, slices+"?watch=1&resourceVersion=30", 200), "200 ")
}

func TestABlipHoldsNoEndpointsBack(t *testing.T) {
	const slices = "/apis/discovery.k8s.io/v1/endpointslices"
	for outage, want := range map[time.Duration]string{time.Second: "new", time.Minute: "old"} {
		s := newSite(t)
		s.online(kubeProxy, slices, 200, listOf(10, object("old", 1)))
		s.uplink.up.Set(false)
		s.uplink.lostAt.Set(time.Now().Add(-outage))
		s.uplink.probe(t.Context())
		s.expect(s.online(kubeProxy, slices, 200, listOf(20, object("new", 2))), want)
	}
}

func TestItWritesOnlyOnChange(t *testing.T) {
	s := newSite(t)
	node := func(version int, ready string) string {
		return fmt.Sprintf(`{"metadata":{"name":"n","resourceVersion":"%d"},"status":{"lastHeartbeatTime":"%[1]d","ready":%q}}`, version, ready)
	}
	writes := func(steps ...[2]string) int {
		for _, step := range steps {
			s.online(kubelet, step[0], 200, step[1])
		}
		s.must(os.RemoveAll(s.store.dir))
		s.save()
		files, _ := os.ReadDir(s.store.dir)
		return len(files)
	}
	const own = "/api/v1/nodes/n"
	first := writes([2]string{pods, listOf(10, object("a", 1))}, [2]string{own, node(1, "yes")})
	idle := writes([2]string{pods, listOf(20, object("a", 1))}, [2]string{own, node(2, "yes")},
		[2]string{pods + "&watch=true&resourceVersion=20", happened("BOOKMARK", object("", 30))},
		[2]string{"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n", object("n", 31)})
	changed := writes([2]string{own, node(3, "no")})
	if first != 2 || idle != 0 || changed != 1 {
		t.Errorf("it wrote %d files at first, %d when idle and %d after a change", first, idle, changed)
	}
}

func TestAFileThatIsDamagedCostsOnlyItsOwnEntry(t *testing.T) {
	s := newSite(t)
	s.online(kubelet, pods, 200, listOf(10, object("a", 1)))
	s.online(kubelet, secret, 200, object("key", 2))
	s.save()
	path := filepath.Join(s.store.dir, query{Caller: kubelet, URL: secret, Accept: jsonOnly("")}.id())
	whole, err := os.ReadFile(path)
	s.must(err)
	for length := range len(whole) {
		s.must(os.WriteFile(path, whole[:length], 0o600))
		s.must(os.WriteFile(filepath.Join(s.store.dir, ".half-written"), whole[:length], 0o600))
		s.open(s.store.dir)
		s.expect(s.offline(kubelet, secret), missing)
		s.expect(s.offline(kubelet, pods), `"name":"a"`)
	}
	s.save()
	if files, _ := os.ReadDir(s.store.dir); len(files) != 1 {
		t.Errorf("left %v", files)
	}
}

func TestWhatTheNodeMayNoLongerReadLeavesTheDisk(t *testing.T) {
	s := newSite(t)
	s.online(kubelet, secret, 200, object("key", 2))
	s.reboot()
	s.starting = true
	s.expect(s.online(kubelet, secret, http.StatusForbidden), `"name":"key"`)
	s.reboot()
	s.starting = false
	s.uplink.probe(t.Context())
	s.sweep(t.Context())
	s.save()
	if files, _ := os.ReadDir(s.store.dir); len(files) != 0 {
		t.Errorf("left %v", files)
	}
}

func TestAPodGetsOnlyWhatItHasReadItself(t *testing.T) {
	s := newSite(t)
	grant := func(token string) string {
		return fmt.Sprintf(`{"spec":{"boundObjectRef":{"uid":"uid-a"}},"status":{"token":%q}}`, token)
	}
	s.online(kubelet, pods, 200, listOf(10, object("a", 1)))
	s.online(kubelet, token, 201, grant("first"))
	s.online(kubelet, strings.Replace(token, "till", "other", 1), 201, grant("other"))
	s.online(s.store.callerWith("first"), secret, 200, object("key", 2))
	s.online(s.store.callerWith("forged"), secret, 200, object("key", 2))
	s.online(kubelet, token, 201, grant("second"))
	s.store.forgetDepartedPods()
	s.reboot()
	s.expect(s.offline(kubelet, token), "second")
	for token, want := range map[string]string{"first": "200 ", "second": "200 ", "other": missing, "forged": missing, "": missing} {
		s.expect(s.offline(s.store.callerWith(token), secret), want)
		s.expect(s.offline(s.store.callerWith(token), pods), missing)
	}

	s.online(kubelet, pods, 200, listOf(11))
	s.store.forgetDepartedPods()
	if left := s.store.held(); len(left) != 1 {
		t.Errorf("%d entries outlive the pod", len(left)-1)
	}
}

func TestAFullCacheDropsWhatPodsHaveReadFirst(t *testing.T) {
	s := newSite(t)
	s.store.limit = 20 << 10
	s.online(kubelet, secret, 200, object("key", 2))
	for i := range 20 {
		s.online("pod", fmt.Sprint(secret, i), 200, object("key", 2))
	}
	s.reboot()
	s.expect(s.offline(kubelet, secret), "200 ")
	s.expect(s.offline("pod", secret+"19"), "200 ")
	if held := len(s.store.slots); held != 4 {
		t.Errorf("it holds %d entries", held)
	}
}

func TestOnlyTheKubeletIsToldThatTheAPIIsHere(t *testing.T) {
	s := newSite(t)
	const api = `{"metadata":{"namespace":"default","name":"kubernetes","resourceVersion":"11"},"spec":{"clusterIP":"10.96.0.1","ports":[{"port":443}]}}`
	s.expect(s.online(kubelet, "/api/v1/services", 200, listOf(10, api)), `"port":6445,"targetPort":0}],"clusterIP":"241.0.0.1"`)
	s.expect(s.online(kubelet, "/api/v1/services?watch=1&resourceVersion=10", 200, happened("MODIFIED", api)), "241.0.0.1")
	s.expect(s.online(kubeProxy, "/api/v1/services", 200, listOf(10, api)), "10.96.0.1")
}

func TestWhatIsNeverKept(t *testing.T) {
	for path, header := range map[string]string{
		"/api/v1/namespaces/a/pods/b/log": "", "/api/v1/nodes/n/proxy/metrics": "", "/api/v1/events": "", "/readyz": "", "/api/v1/pods?continue=x": "",
		"/api/v1/pods": "Impersonate-User", "/api/v1/secrets": "Upgrade",
	} {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
		r.Header.Set(header, "x")
		if _, kept := queryOf(kubelet, r); kept {
			t.Errorf("%s is kept", path)
		}
	}
}
