//go:build e2e && linux

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const apiName = "k8s.example.net"

func TestThreeBlankMachinesBecomeAUsableCluster(t *testing.T) {
	c := labtest.Up(t, "3", labtest.NoDNS(), labtest.Set("apiNames=["+apiName+"]"))
	step := func(name string, check func(*testing.T, *labtest.Cluster)) {
		t.Run(name, func(t *testing.T) { check(t, c.With(t)) })
	}
	step("the operator's commands find it", checkCommands)
	step("TLS verifies for every way to the API", checkAPICertificates)
	step("DNS and Services work with no worker and no upstream", checkPodNetwork)
	step("DNS serves the user's own zones", checkCustomDNS)
	step("logs, exec and port-forward work", checkKubeletAccess)
	step("the aggregation layer works", checkAggregation)
	step("etcd takes only the control CA and holds Secrets encrypted", checkEtcd)
	step("components are units, and images are pinned", checkUnits)
	step("all that is stored has a format version", checkFormats)
	step("a fourth and a fifth machine become workers", checkWorkers)
	step("a worker has only its own identity", checkNodeIdentity)
	step("routes are direct on the LAN and VXLAN beyond", checkRoutes)
}

func checkCommands(t *testing.T, c *labtest.Cluster) {
	var status api.Status
	labtest.Must(t, json.Unmarshal([]byte(c.Nodeinit("status", "--json")), &status))
	if status.ClusterID == "" || !slices.Contains(c.Nodes(), status.VIP.Holder) {
		t.Errorf("no cluster ID or no holder in %+v", status)
	}
	labtest.Equal(t, "the VIP", status.VIP.Address, lab.VIP)
	labtest.Equal(t, "the voters", fmt.Sprint(labtest.Voters(status)), "[n1 n2 n3]")
	for _, node := range status.Nodes {
		labtest.Equal(t, node.Name+"'s address", node.Address, c.Machine(node.Name).Address.String())
		labtest.Equal(t, node.Name+"'s role", node.Role, api.RoleControlPlane)
		labtest.Contains(t, "the status from "+node.Name, c.Nodeinit("status", "--node", node.Address), status.ClusterID)
	}

	c.Nodeinit("kubeconfig", "-o", "admin.conf")
	kubeconfig := c.Exec(lab.Client, "cat", "admin.conf")
	labtest.Contains(t, "the kubeconfig", kubeconfig, "https://"+lab.VIP+":6443")
	labtest.Contains(t, "the version", c.Exec(lab.Client, "kubectl", "--kubeconfig", "admin.conf", "version"), "Server Version: v1.37.")
	_, err := c.TryNodeinit("kubeconfig", "-o", "admin.conf")
	labtest.Fails(t, "writing over a file", err, "exists")
	labtest.Equal(t, "the file afterwards", c.Exec(lab.Client, "cat", "admin.conf"), kubeconfig)
}

func checkAPICertificates(t *testing.T, c *labtest.Cluster) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.RESTConfig().CAData)
	handshake := func(address, name string) error {
		conn, err := c.Lab.DialContext(t.Context(), "tcp", net.JoinHostPort(address, "6443"))
		labtest.Must(t, err)
		defer conn.Close()
		return tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: name}).HandshakeContext(t.Context())
	}
	labtest.Must(t, handshake(lab.VIP, lab.VIP))
	service := c.Kubectl("get", "service", "kubernetes", "-o", "jsonpath={.spec.clusterIP}")
	for _, node := range c.Nodes() {
		address := c.Machine(node).Address.String()
		for _, name := range []string{address, lab.VIP, service, apiName, "kubernetes.default.svc"} {
			if err := handshake(address, name); err != nil {
				t.Errorf("%s as %s: %v", node, name, err)
			}
		}
		labtest.Fails(t, "a handshake under another name", handshake(address, "other.example.net"), "not other.example.net")
	}
	// The service address exists only on nodes, so a real call to it comes from one.
	for _, url := range []string{service, "127.0.0.1:6444"} {
		labtest.Equal(t, url, c.Exec("n1", "curl", "-sS", "--cacert", "/run/nodeinit/kubelet/ca.crt", "https://"+url+"/readyz"), "ok")
	}
}

func checkPodNetwork(t *testing.T, c *labtest.Cluster) {
	c.Serve("one", "n1")
	c.Serve("two", "n2")
	c.ExpectReach("one", "two")
	c.ExpectReach("two", "one")
	c.ExpectReach("one", "one")

	_, err := c.TryKubectl("exec", "one", "--", "timeout", "3", "nslookup", "-type=a", "outside.example.")
	labtest.Fails(t, "an outside name, which must fail at once and not hang", err, "can't find outside.example")
	// The client has no route to pods, so an answer shows that they are masqueraded.
	c.Kubectl("exec", "one", "--", "ping", "-c1", "-W5", lab.ClientAddress)
}

func checkCustomDNS(_ *testing.T, c *labtest.Cluster) {
	c.Kubectl("-n", "kube-system", "create", "configmap", "coredns-custom",
		"--from-literal=home.server=home.test {\n hosts {\n "+lab.ClientAddress+" nas.home.test\n }\n}\n")
	// Running servers would take up to two minutes to see the new file.
	c.Kubectl("-n", "kube-system", "delete", "pods", "-l", "k8s-app=kube-dns", "--wait=false")
	c.WaitKubectl("found", "exec", "one", "--", "sh", "-c",
		"timeout 3 nslookup -type=a nas.home.test. | grep -qw "+lab.ClientAddress+" && echo found")
	c.ExpectReach("one", "two")
}

func checkKubeletAccess(t *testing.T, c *labtest.Cluster) {
	labtest.Equal(t, "the log", c.Kubectl("logs", "two"), "two started")
	labtest.Equal(t, "exec", c.Kubectl("exec", "two", "--", "hostname"), "two")
	c.Background("kubectl", "--kubeconfig", c.Kubeconfig(), "port-forward", "--address", lab.ClientAddress, "pod/two", "18080:8080")
	labtest.Equal(t, "the forwarded port", c.WaitExec("n1", "curl -fsS -m5 http://"+lab.ClientAddress+":18080"), "two")
}

func checkEtcd(t *testing.T, c *labtest.Cluster) {
	c.Kubectl("create", "secret", "generic", "probe", "--from-literal=key=hidden-marker")
	c.Put("probe", "plain-marker")
	const files = "/var/lib/nodeinit/node/etcd/member"
	for _, node := range c.Nodes() {
		// The ConfigMap came later, so it shows that the search would find the Secret.
		c.WaitExec(node, "grep -rqa plain-marker "+files+" && grep -rqa k8s:enc:secretbox "+files)
		labtest.Equal(t, "files with the Secret or a key in clear on "+node,
			c.Exec(node, "sh", "-c", "grep -rla -e hidden-marker -e 'PRIVATE KEY' "+files+" || true"), "")
	}

	peerPort := "https://" + c.Machine("n2").Address.String() + ":2380/version"
	curl := func(args ...string) (string, error) {
		return c.TryExec("n1", slices.Concat([]string{"curl", "-sSk", "--http1.1", "-m5"}, args)...)
	}
	version, err := curl("--cert", "/run/nodeinit/nodeinit-etcd/member.crt", "--key", "/run/nodeinit/nodeinit-etcd/member.key", peerPort)
	labtest.Must(t, err)
	labtest.Contains(t, "etcd's version", version, "etcdserver")
	for _, url := range []string{peerPort, strings.Replace(peerPort, ":2380", ":2379", 1)} {
		_, err = curl(url)
		labtest.Fails(t, "a call to "+url+" without a certificate", err, "curl: (")
		_, err = curl("--cert", "/run/nodeinit/kube-apiserver/kubelet-client.crt", "--key", "/run/nodeinit/kube-apiserver/kubelet-client.key", url)
		labtest.Fails(t, "a call to "+url+" with a Kubernetes certificate", err, "curl: (")
	}
}

func checkUnits(t *testing.T, c *labtest.Cluster) {
	for _, node := range c.Nodes() {
		c.Exec(node, "sh", "-ec", `for unit in nodeinit nodeinit-etcd nodeinit-addons kube-apiserver containerd kubelet kube-proxy flannel; do systemctl is-active $unit; done`)
		labtest.Equal(t, "failed units on "+node, c.Exec(node, "systemctl", "--failed", "--plain", "--no-legend"), "")
	}
	c.WaitControlPlane(c.Nodes()...)
	daemon := c.Exec("n1", "systemctl", "show", "nodeinit", "-p", "Type,WatchdogUSec,WatchdogTimestampMonotonic,StatusText,NRestarts")
	for _, want := range []string{"Type=notify", "WatchdogUSec=1min", "StatusText=n1 is Ready", "NRestarts=0"} {
		labtest.Contains(t, "the daemon's unit", daemon, want)
	}
	c.WaitExec("n1", fmt.Sprintf("[ $(systemctl show nodeinit -P WatchdogTimestampMonotonic) -gt %s ]",
		c.Exec("n1", "systemctl", "show", "nodeinit", "-P", "WatchdogTimestampMonotonic")))

	pinned := c.Exec("n1", "ctr", "-n", "k8s.io", "images", "ls", "-q", `labels."io.cri-containerd.pinned"==pinned`)
	for _, image := range []string{"pause", "coredns", "toolbox"} {
		labtest.Contains(t, "the pinned images", pinned, "nodeinit.internal/"+image+":stable")
	}
}

func checkFormats(t *testing.T, c *labtest.Cluster) {
	// Those folders hold other programs' formats, lines that only people read, or nothing but room.
	files := strings.Fields(c.Exec("n1", "find", "/var/lib/nodeinit", "-regextype", "egrep", "-type", "f", "-not", "-regex", ".*/(etcd|backups|etc|audit|spare)/.*"))
	if len(files) < 5 {
		t.Fatalf("the node stores only %v", files)
	}
	for _, file := range files {
		var stored struct{ Format int }
		if err := json.Unmarshal([]byte(c.Exec("n1", "cat", file)), &stored); err != nil || stored.Format < 1 {
			t.Errorf("%s has no format version (%v)", file, err)
		}
	}
}

func checkWorkers(t *testing.T, c *labtest.Cluster) {
	c.Add("1", labtest.NoWait())
	// No beacon crosses the router, so this one finds the cluster by its VIP.
	c.Add("1", labtest.Site(lab.Routed))
	c.WaitVoters("n1", "n2", "n3")
	for _, name := range []string{"n4", "n5"} {
		labtest.Equal(t, name+"'s role", c.Node(name).Role, api.RoleWorker)
		c.Kubectl("wait", "--for=condition=Ready", "--timeout=0", "node/"+name)
		_, err := c.TryExec(name, "systemctl", "is-active", "nodeinit-etcd", "kube-apiserver")
		labtest.Fails(t, "looking for a control plane on "+name, err, "inactive\ninactive")
	}
	c.WaitKubectl("n1 n2 n3", "get", "nodes", "-l", "node-role.kubernetes.io/control-plane", "-o", "jsonpath={.items[*].metadata.name}")
}

func checkNodeIdentity(t *testing.T, c *labtest.Cluster) {
	asN4 := func(args ...string) (string, error) {
		return c.TryExec("n4", append([]string{"kubectl", "--kubeconfig", "/run/nodeinit/kubelet/kubeconfig"}, args...)...)
	}
	who, err := asN4("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")
	labtest.Must(t, err)
	labtest.Equal(t, "the kubelet's user", who, "system:node:n4")
	_, err = asN4("annotate", "node", "n4", "probe=own")
	labtest.Must(t, err)
	_, err = asN4("annotate", "node", "n5", "probe=other")
	labtest.Fails(t, "changing another node", err, "n4")
	_, err = asN4("label", "node", "n4", "node-role.kubernetes.io/control-plane=")
	labtest.Fails(t, "taking the control-plane label", err, "is not allowed to modify labels")
	_, err = asN4("get", "secret", "probe")
	labtest.Fails(t, "reading a Secret of no pod of its own", err, "no relationship found")
}

func checkRoutes(t *testing.T, c *labtest.Cluster) {
	c.Serve("four", "n4")
	c.Serve("five", "n5")
	c.ExpectReach("four", "two")
	c.ExpectReach("four", "five")
	c.ExpectReach("five", "one")
	routeTo := func(pod string) string {
		return c.Exec("n4", "ip", "route", "get", c.Kubectl("get", "pod", pod, "-o", "jsonpath={.status.podIP}"))
	}
	labtest.Contains(t, "the route on one LAN", routeTo("two"), "via "+c.Machine("n2").Address.String()+" dev eth0")
	labtest.Contains(t, "the route across the router", routeTo("five"), "dev flannel.4096")
}
