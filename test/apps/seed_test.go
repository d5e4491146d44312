//go:build e2e && linux

package apps

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// The custom resource comes before its definition and its namespace.
func manifests(greeting string, more ...string) labtest.Option {
	return labtest.Set("manifests=[" + strings.Join(append([]string{
		`{apiVersion: example.net/v1, kind: Goose, metadata: {name: gus, namespace: farm}, spec: {says: ` + greeting + `}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: once}}`,
		`"apiVersion: v1\nkind: Namespace\nmetadata: {name: farm}"`,
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: geese.example.net}, spec: {group: example.net, scope: Namespaced,
			names: {kind: Goose, plural: geese}, versions: [{name: v1, served: true, storage: true,
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
	}, more...), ",") + "]")
}

func TestManifestsAreAppliedOnceAndExtraArgsReachTheirComponents(t *testing.T) {
	c := labtest.Up(t, "1", manifests("hello", `{apiVersion: v1, kind: Gander, metadata: {name: bad}}`),
		labtest.Set("extraArgs={kubelet: {max-pods: 42}, kube-apiserver: [service-node-port-range=80-90], kube-controller-manager: [v=1],"+
			" kube-scheduler: [v=1], kube-proxy: [v=1], containerd: [log-level=warn], flannel: [link=eth0]}"))
	expectGoose := func(want string) {
		c.WaitKubectl(want, "-n", "farm", "get", "geese", "gus", "-o", "jsonpath={.spec.says}")
	}
	expectGoose("hello")
	c.WaitCondition("n1", "ManifestFailing", "Gander bad: the API has no kind Gander in v1")

	labtest.Equal(t, "the kubelet's limit", c.Kubectl("get", "node", "n1", "-o", "jsonpath={.status.capacity.pods}"), "42")
	c.Kubectl("create", "service", "nodeport", "low", "--tcp=80", "--node-port=85")
	for _, unit := range []string{"kube-controller-manager", "kube-scheduler", "kube-proxy", "containerd", "flannel"} {
		c.Exec("n1", "sh", "-c", "tail -zn1 /proc/$(systemctl show -P MainPID "+unit+")/cmdline | grep -qzxE -- '--(v=1|log-level=warn|link=eth0)'")
	}
	c.Apply(`{apiVersion: v1, kind: Service, metadata: {name: pending, namespace: default}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`)
	c.WaitEvent("default", "service/pending", "has no IPv4 addresses for LoadBalancer Services")

	for workload := range strings.SplitSeq(c.Kubectl("get", "daemonsets,deployments,statefulsets", "-A", "-o",
		`jsonpath={range .items[*]}{.kind} {.spec.template.spec.nodeSelector.kubernetes\.io/os} {.spec.template.spec.priorityClassName} {.metadata.name}{"\n"}{end}`), "\n") {
		if !regexp.MustCompile(`^DaemonSet (linux|windows) system-\w+-critical `).MatchString(workload) {
			t.Errorf("not spread, not of one OS or not critical: %q", workload)
		}
	}

	c.Kubectl("delete", "storageclass", "local-path")
	c.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local-path}, provisioner: rancher.io/local-path, reclaimPolicy: Retain}`)
	c.Kubectl("delete", "configmap", "once")
	for _, greeting := range []string{"edited", "hello"} {
		c.Off("n1")
		c.SetSeed("n1", manifests(greeting))
		c.On(lab.SameAddress, "n1")
		expectGoose(greeting)
	}
	c.WaitReady()
	labtest.Equal(t, "the condition", c.Node("n1").Has("ManifestFailing"), false)

	// Voters that come later, with the first seed, undo nothing.
	c.Kubectl("-n", "farm", "patch", "geese", "gus", "--type=merge", "-p", `{"spec":{"says":"mine"}}`)
	c.Add("2")
	c.WaitCurrent()
	c.WaitExec("n3", "test -e /var/lib/nodeinit/node/manifest-objects.json && ! grep Gander /var/lib/nodeinit/node/manifest-objects.json")
	expectGoose("mine")
	labtest.Equal(t, "restarts over the user's own class", c.Exec("n1", "systemctl", "show", "-P", "NRestarts", "nodeinit-addons"), "0")
	labtest.Equal(t, "what was deleted", c.Kubectl("get", "configmap", "once", "--ignore-not-found"), "")
}

// The network installs itself as others do: a DaemonSet copies its plugin and its configuration onto the host.
func TestAnotherNetworkInstallsItself(t *testing.T) {
	const network = `{"cniVersion": "1.0.0", "name": "own", "plugins": [{"type": "own", "bridge": "own0", "isDefaultGateway": true,` +
		` "ipam": {"type": "host-local", "subnet": "10.244.77.0/24"}}]}`
	c := labtest.Up(t, "1", labtest.NoWait(), labtest.Set("disable=[flannel, kube-proxy, coredns, loadBalancer]", fmt.Sprintf(`manifests=[{apiVersion: apps/v1, kind: DaemonSet,
		metadata: {name: own, namespace: kube-system}, spec: {selector: {matchLabels: {app: own}}, template: {metadata: {labels: {app: own}}, spec: {
			hostNetwork: true, tolerations: [{operator: Exists}],
			volumes: [{name: from, hostPath: {path: /usr/lib/cni}}, {name: plugins, hostPath: {path: /opt/cni/bin}}, {name: conf, hostPath: {path: /etc/cni/net.d}}],
			containers: [{name: main, image: %s, env: [{name: NETWORK, value: %q}],
				command: [sh, -c, 'cp /from/bridge /plugins/own; echo "$NETWORK" >/conf/10-own.conflist; exec sleep inf'],
				volumeMounts: [{name: from, mountPath: /from}, {name: plugins, mountPath: /plugins}, {name: conf, mountPath: /conf}]}]}}}}]`, labtest.Toolbox, network)))
	for range 2 {
		c.WaitExec("n1", "systemctl show nodeinit -P StatusText | grep 'is Ready'")
		c.Serve("probe", "n1")
		c.WaitExec("n1", `ip=$(ls /var/lib/cni/networks/own | grep ^10.244.77 | sort -V | tail -n1); curl -sf --max-time 1 "http://$ip:8080" | grep probe`)
		labtest.Equal(t, "our own network's units", c.Exec("n1", "sh", "-c", "systemctl is-active flannel kube-proxy | xargs"), "inactive inactive")
		labtest.Equal(t, "the DaemonSets", c.Kubectl("get", "daemonsets", "-A", "-o", "name"), "daemonset.apps/own")
		c.Off("n1")
		c.On(lab.SameAddress, "n1")
	}
}

func TestAPartThatIsDisabledLaterLeavesOnlyWhatOthersHaveChanged(t *testing.T) {
	c := labtest.Up(t, "1")
	parts := []string{"get", "--ignore-not-found", "-n", "kube-system", "-o", "name", "daemonset/coredns", "service/kube-dns", "storageclass/local-path", "apiservice/v1beta1.metrics.k8s.io"}
	labtest.Equal(t, "the objects", len(strings.Fields(c.Kubectl(parts...))), 4)
	c.Kubectl("label", "-n", "kube-system", "service/kube-dns", "now=mine")
	c.Apply(denyAll)
	c.Off("n1")
	c.SetSeed("n1", labtest.Set("disable=[coredns, local-path, metrics-server, network-policy]"))
	c.On(lab.SameAddress, "n1")
	c.WaitKubectl("service/kube-dns", parts...)
	c.WaitKubectl("", "get", "--ignore-not-found", "clusterrolebinding/nodeinit:enforce-policies")
	c.WaitExec("n1", "systemctl show nodeinit -P StatusText | grep 'is Ready'")
	c.Consistently("nothing is amiss", 3*time.Second, func() error { return labtest.Same(fmt.Sprint(c.Node("n1").Conditions), "[]") })
	// An API that is registered and silent would hold this up for ever.
	c.Kubectl("create", "namespace", "brief")
	c.Kubectl("delete", "namespace", "brief", "--timeout=1m")
}
