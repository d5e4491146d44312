//go:build e2e && linux

package config

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/pkg/seed"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	password = "hunter2-of-a-registry"
	objects  = `manifests:
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - {apiVersion: v1, kind: Secret, metadata: {name: till, namespace: shop}, stringData: {key: secret-of-the-till}}
`
	// It adds no network and no address, so it is the same for all machines.
	reboots = "subnet: 10.77.0.0/24\n"
)

var allUnits = []string{"nodeinit", "nodeinit-etcd", "nodeinit-addons", "kube-apiserver", "containerd", "kubelet", "kube-proxy", "flannel"}

// The steps share one cluster, of three voters and a worker with a worker token.
func TestARunningClusterFollowsItsSeed(t *testing.T) {
	c := labtest.Up(t, "3")
	c.Nodeinit("seed", "build", "--worker", "-o", "worker")
	c.Add("1", labtest.Files(seed.Files{"user-data": []byte(c.Exec(lab.Client, "cat", "worker/user-data"))}))
	c.WaitCurrent()
	c.Serve("web", "n2")
	c.Timeout = 10 * time.Minute
	owner, guest := labtest.NewSSHKey(t), labtest.NewSSHKey(t)
	apply := func(t *testing.T, block string, cloudInit ...string) string {
		t.Helper()
		c.WriteSeed("home", block, append(cloudInit, "ssh_authorized_keys: ["+owner.Line+"]")...)
		return mustOperate(t, c, "apply", "--seed", "home", "--yes")
	}
	onNodes := func(path string) string { return c.Kubectl("get", "nodes", "-o", "jsonpath={.items[*]"+path+"}") }
	step := func(name string, do func(*testing.T, *labtest.Cluster)) {
		if !t.Run(name, func(t *testing.T) { do(t, c.With(t)) }) {
			t.FailNow()
		}
	}

	step("keys that restart nothing, with one node off and one joining later", func(t *testing.T, c *labtest.Cluster) {
		labtest.Contains(t, "the seed as it was flashed", mustOperate(t, c, "apply", "--dry-run"), "no difference")
		c.Off("n4")
		c.WaitSilent("n4")
		before := started(c, "n1", allUnits...)
		said := apply(t, objects+"labels: {site: home}\ntaints: [old:PreferNoSchedule]\nreplaceAfter: 1h\nbackup: {every: 10s, keep: 1}\nloadBalancer: {addresses: 10.77.0.210}",
			"users: [{name: guest, sudo: false, ssh_authorized_keys: ["+guest.Line+"]}]", "timezone: Asia/Tokyo", "ntp: {servers: [10.77.0.2]}",
			"write_files: [{path: /etc/motd, content: secret-of-a-file}, {path: /opt/note, content: kept}]")
		for _, want := range []string{"It restarts nothing.", "n4 is off", "Secret shop/till", "write_files does not go to n4"} {
			labtest.Contains(t, "what apply says", said, want)
		}
		labtest.Equal(t, "the labels", onNodes(".metadata.labels.site"), "home home home")
		labtest.Equal(t, "the taints", strings.Count(onNodes(".spec.taints[*].key"), "old"), 3)
		c.Kubectl("-n", "shop", "get", "secret", "till")
		labtest.Equal(t, "the machine", c.Exec("n3", "sh", "-c", "date +%Z; cat /etc/motd /opt/note"), "JST\nsecret-of-a-filekept")
		n1 := c.Machine("n1").Address.String()
		labtest.Equal(t, "the logins", c.LogIn(n1, "root", owner)+", "+c.LogIn(n1, "guest", guest), "root root, guest")
		c.WaitExec("n1", "grep 10.77.0.2 /run/systemd/timesyncd.conf.d/*")
		c.WaitExec("n1", "ls /var/lib/nodeinit/backups/*.backup")
		c.Kubectl("expose", "pod", "web", "--name", "public", "--type", "LoadBalancer", "--port", "80", "--target-port", "8080")
		c.WaitExec(lab.Client, "curl -sm 2 http://10.77.0.210 | grep web")
		labtest.Equal(t, "what has been started", started(c, "n1", allUnits...), before)
		labtest.Contains(t, "the status", c.Nodeinit("status"), "Behind: n4.")

		c.On(lab.SameAddress, "n4")
		c.Add("1")
		c.WaitCurrent()
		c.WaitKubectl("home home home home home", "get", "nodes", "-o", "jsonpath={.items[*].metadata.labels.site}")
		labtest.Equal(t, "the newcomer", c.LogIn(c.Machine("n5").Address.String(), "guest", guest), "guest")
		stored := c.Exec("n4", "cat", "/var/lib/nodeinit/config.json")
		if all := said + stored + c.Nodeinit("config", "show") + c.Nodeinit("config", "show", "--json"); strings.Contains(all, "secret-of") || strings.Contains(stored, "motd") {
			t.Errorf("a secret has got out:\n%s", all)
		}
	})

	step("a key that is taken out loses its effect", func(t *testing.T, c *labtest.Cluster) {
		labtest.Contains(t, "what apply says", apply(t, ""), "stay until you delete them: Namespace shop.")
		labtest.Equal(t, "labels and taints", onNodes(".metadata.labels.site")+onNodes(".spec.taints[*].key"), "")
		labtest.Equal(t, "the objects", c.Kubectl("-n", "shop", "get", "namespace/shop", "secret/till", "--ignore-not-found", "-o", "name"), "namespace/shop")
		labtest.Equal(t, "the machine", c.Exec("n3", "sh", "-c", "date +%Z; grep -c secret /etc/motd; test -s /etc/motd && ! ls /opt/note && ! id guest"), "UTC\n0")
		labtest.Equal(t, "the login", c.LogIn(c.Machine("n4").Address.String(), "guest", guest), "refused")
	})

	step("flags and registries restart no pod", func(t *testing.T, c *labtest.Cluster) {
		container := []string{"get", "pod", "web", "-o", "jsonpath={.status.containerStatuses[0].containerID}"}
		pod, others := c.Kubectl(container...), started(c, "n2", "nodeinit", "nodeinit-etcd", "kube-proxy")
		c.Off("n5")
		said := apply(t, "extraArgs: {kubelet: {max-pods: 42}, kube-apiserver: {service-node-port-range: 80-32767}}\nregistries: {r.example.net: {username: me, password: "+password+"}}")
		labtest.Contains(t, "what apply says", said, "It restarts containerd, kube-apiserver, kubelet, nodeinit-addons, and no pod.")
		labtest.Equal(t, "the password in that", strings.Contains(said, password), false)
		labtest.Equal(t, "the kubelets' limits", onNodes(".status.capacity.pods"), "42 42 42 42 110")
		c.On(lab.SameAddress, "n5")
		c.WaitReady()
		c.WaitCurrent()
		labtest.Equal(t, "with the one that was off", onNodes(".status.capacity.pods"), "42 42 42 42 42")
		c.Kubectl("create", "service", "nodeport", "low", "--tcp=80", "--node-port=85")
		c.Exec("n4", "grep", "-q", password, "/run/nodeinit/containerd/config.toml")
		labtest.Equal(t, "the pod and the other units", c.Kubectl(container...)+started(c, "n2", "nodeinit", "nodeinit-etcd", "kube-proxy"), pod+others)

		mustOperate(t, c, "config", "undo", "--seed", "home", "--yes")
		labtest.Equal(t, "the limits after an undo", onNodes(".status.capacity.pods"), "110 110 110 110 110")
	})

	step("a flag that is refused undoes itself", func(t *testing.T, c *labtest.Cluster) {
		for _, component := range []string{"kubelet", "kube-apiserver", "kube-scheduler", "metrics-server"} {
			before := map[string]string{}
			for _, node := range c.Nodes() {
				before[node] = started(c, node, component)
			}
			c.WriteSeed("home", "extraArgs: {"+component+": {made-up: 1}}", "ssh_authorized_keys: ["+owner.Line+"]")
			said, err := operate(c, "apply", "--seed", "home", "--yes")
			labtest.Fails(t, "apply", err, "unknown flag: --made-up")
			t.Log(said)
			c.WaitReady()
			maps.DeleteFunc(before, func(node, was string) bool { return started(c, node, component) == was })
			// The leader starts a scheduler while that on trial has none.
			if len(before) > 1 && (component != "kube-scheduler" || len(before) > 2) {
				t.Errorf("%s was restarted on %v", component, slices.Collect(maps.Keys(before)))
			}
		}
		labtest.Contains(t, "the history", mustOperate(t, c, "config", "history"), "failed")
	})

	step("what cannot change, and a seed that is stale", func(t *testing.T, c *labtest.Cluster) {
		for block, want := range map[string]string{"podCIDR: 10.9.0.0/16": "podCIDR cannot change", "initialNodes: 2": "initialNodes cannot change", "vip: 10.77.0.2": "is in use"} {
			c.WriteSeed("home", block, "ssh_authorized_keys: ["+owner.Line+"]")
			_, err := operate(c, "apply", "--seed", "home", "--yes")
			labtest.Fails(t, block, err, want)
		}
		c.Exec(lab.Client, "sh", "-c", "cp -r home other && sed -i 's/cluster: /cluster: x/' other/user-data")
		_, err := operate(c, "apply", "--seed", "other", "--yes", "--node", lab.VIP)
		labtest.Fails(t, "another name", err, "`cluster` and `token` cannot change")
		apply(t, "zone: attic")
		c.WriteSeed("other", "labels: {by: other}", "ssh_authorized_keys: ["+owner.Line+"]")
		_, err = operate(c, "apply", "--seed", "other", "--yes")
		labtest.Fails(t, "a stale seed", err, "This replaces the zone of revision")
		labtest.Contains(t, "completion", c.Nodeinit("__complete", "node", "reboot", "n"), "n4\tworker")
	})

	step("one machine's key that takes a reboot", func(t *testing.T, c *labtest.Cluster) {
		boots := c.Node("n4").Boot + c.Node("n5").Boot
		c.WriteSeed("n5", reboots+"zone: cellar", "ssh_authorized_keys: ["+owner.Line+"]")
		c.Off("n5")
		labtest.Contains(t, "what apply says", mustOperate(t, c, "apply", "--seed", "n5", "--machine", "n5", "--yes"), "It drains and reboots n5, one at a time.")
		c.On(lab.SameAddress, "n5")
		c.WaitCurrent()
		labtest.Contains(t, "the boot before", c.Nodeinit("logs", "n5", "nodeinit", "--previous"), "trying a change")
		if now := c.Node("n4").Boot + c.Node("n5").Boot; now == boots || now[:len(now)/2] != boots[:len(now)/2] {
			t.Errorf("the boots of n4 and n5 were %s, and are %s", boots, now)
		}
		labtest.Contains(t, "what apply says", apply(t, "zone: garage"), "zone does not change on n5")
		labtest.Equal(t, "the zones", onNodes(`.metadata.labels.topology\.kubernetes\.io/zone`)+onNodes(".spec.unschedulable"), "garage garage garage garage cellar")
	})

	step("the VIP, the voters and a backup", func(t *testing.T, c *labtest.Cluster) {
		c.Nodeinit("kubeconfig", "--merge")
		apply(t, "vip: 10.77.0.201\ncontrolPlanes: 1")
		labtest.Contains(t, "kubectl", c.Exec(lab.Client, "kubectl", "cluster-info"), "https://10.77.0.201:6443")
		c.WaitStatus("there is one voter", func(s api.Status) error { return labtest.Same(len(labtest.Voters(s)), 1) })
		c.Nodeinit("backup", "--seed", "home", "-o", "saved")
		history := c.Nodeinit("config", "history", "--seed", "home")
		apply(t, "vip: 10.77.0.201\ncontrolPlanes: 1", "timezone: Asia/Tokyo")
		mustOperate(t, c, "restore", "saved", "--seed", "home", "--yes")
		c.WaitExec("n4", "date +%Z | grep UTC")
		labtest.Equal(t, "the history after a restore", c.Nodeinit("config", "history", "--seed", "home"), history)
	})
}

func TestAnEdgeNodeFollowsToo(t *testing.T) {
	c := labtest.Up(t, "1")
	edge := c.AddBehindNAT()
	c.WaitCurrent()
	c.WriteSeed("home", "labels: {site: any}", "timezone: Asia/Tokyo")
	mustOperate(t, c, "apply", "--seed", "home", "--yes")
	labtest.Equal(t, "its time and its role", c.Exec(edge, "date", "+%Z")+" "+c.Node(edge).Role, "JST edge")
}
