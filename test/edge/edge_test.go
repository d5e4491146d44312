//go:build e2e && linux

// Package edge tests nodes at another site, and machines that do not run our image.
package edge

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	edge = "n4"
	// evictAfter stands in for five minutes.
	evictAfter = 5
	cacheDir   = "/var/lib/nodeinit/node/cache"
)

// deploy runs a server whose page is from a ConfigMap and a Secret, and which has a volume and may read one ConfigMap.
func deploy(c *labtest.Cluster) {
	c.Kubectl("create", "configmap", "page", "--from-literal=text=open")
	c.Kubectl("create", "secret", "generic", "key", "--from-literal=text=sesame")
	c.Kubectl("create", "secret", "generic", "unused", "--from-literal=text=elsewhere")
	c.Kubectl("create", "serviceaccount", "till")
	c.Kubectl("create", "role", "read", "--verb=get", "--resource=configmaps")
	c.Kubectl("create", "rolebinding", "read", "--role=read", "--serviceaccount=default:till")
	c.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: sales, namespace: default}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	c.Apply(`{apiVersion: v1, kind: Service, metadata: {name: till, namespace: default}, spec: {selector: {app: till}, ports: [{port: 80, targetPort: 8080}]}}`)
	c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: till, namespace: default, labels: {app: till}}, spec: {serviceAccountName: till,
		nodeSelector: {kubernetes.io/hostname: %s}, volumes: [{name: key, secret: {secretName: key}}, {name: sales, persistentVolumeClaim: {claimName: sales}}], containers: [{name: main, image: %s,
		env: [{name: TEXT, valueFrom: {configMapKeyRef: {name: page, key: text}}}], volumeMounts: [{name: key, mountPath: /key}, {name: sales, mountPath: /sales}],
		command: [sh, -c, 'echo till started; echo $TEXT $(cat /key/text) >/tmp/index.html; exec httpd -f -p 8080 -h /tmp']}]}}`, edge, labtest.Toolbox))
	c.WaitPod("till")
	c.Serve("customer", edge)
	c.Serve("doomed", edge)
}

// inside is a shell function that needs no API. It runs a command in the container that serves a text.
const inside = `pid() { for p in $(pgrep -x httpd); do grep -qs "$1" /proc/$p/root/tmp/index.html && echo $p; done; };
	inside() { p=$(pid "$1"); shift; nsenter -t "$p" -n -m "$@"; }; `

// askAPI is what a client does with the in-cluster configuration of the pod that serves a text.
func askAPI(text, path string) string {
	return inside + fmt.Sprintf(`p=$(pid %s); eval $(tr '\0' '\n' </proc/$p/environ | grep ^KUBERNETES_SERVICE_); cd /proc/$p/root/var/run/secrets/kubernetes.io/serviceaccount &&
		nsenter -t $p -n curl -sm 5 -o /dev/null -w '%%{http_code}' --cacert ca.crt -H "Authorization: Bearer $(cat token)" https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT%s`, text, path)
}

func TestAnEdgeNodeOutlivesItsUplink(t *testing.T) {
	const page, fetch = "/api/v1/namespaces/default/configmaps/page", inside + "inside customer /bin/timeout 3 /bin/wget -qO- http://till.default.svc"
	c := labtest.Up(t, "3", labtest.Set(fmt.Sprintf("extraArgs={kube-apiserver: {default-unreachable-toleration-seconds: %d}, kube-controller-manager: {node-monitor-grace-period: 25s}}", evictAfter)))
	c.AddBehindNAT()
	c.Timeout = 90 * time.Second
	labtest.Equal(t, "its role", c.Node(edge).Role, api.RoleEdge)
	_, err := c.TryExec(lab.Client, "curl", "-ksSm", "1", "https://"+c.Machine(edge).Address.String()+":9743")
	labtest.Fails(t, "a connection into the site", err, "imed out")
	labtest.Equal(t, "its taint", c.Kubectl("get", "node", edge, "-o", `jsonpath={.spec.taints[?(@.key=="nodeinit.internal/edge")].effect}`), "NoSchedule")
	deploy(c)

	for _, voter := range c.Nodes(edge) {
		server := "--server=https://" + c.Machine(voter).Address.String() + ":6443"
		labtest.Equal(t, "the log by way of "+voter, c.Kubectl(server, "logs", "till"), "till started")
		c.WaitKubectl("open sesame", server, "exec", "customer", "--", "timeout", "5", "wget", "-qO-", "http://till.default.svc")
	}
	labtest.Contains(t, "its journal", c.Nodeinit("logs", edge, "cache"), "the uplink has changed")
	c.WaitKubectl("till", "get", "podmetrics", "till", "-o", "jsonpath={.metadata.name}")
	labtest.Equal(t, "what its own rights allow", c.Exec(edge, "sh", "-c", askAPI("sesame", page)), "200")
	labtest.Equal(t, "what another pod's do", c.Exec(edge, "sh", "-c", askAPI("customer", page)), "403")
	c.Nodeinit("backup", "-o", "saved")
	c.Exec(lab.Client, "sh", "-c", "tar -tf saved | grep _sales-.*/snapshots/")
	uid := c.Kubectl("get", "pod", "till", "-o", "jsonpath={.metadata.uid}")
	c.WaitExec(edge, "touch /run/mark; sleep 12; ! find "+cacheDir+" -newer /run/mark | grep .")

	c.Cut(edge)
	c.Off(edge)
	began := time.Now()
	c.On(lab.SameAddress, edge)
	labtest.Equal(t, "the page", c.WaitExec(edge, fetch), "open sesame")
	t.Logf("with no cable, the Service answers by name %.0f s after power-on", time.Since(began).Seconds())
	labtest.Equal(t, "what the pod had read", c.Exec(edge, "sh", "-c", askAPI("sesame", page)), "200")
	labtest.Equal(t, "what another had not", c.Exec(edge, "sh", "-c", askAPI("customer", page)), "503")
	process := c.Exec(edge, "sh", "-c", inside+"pid sesame; true")
	c.WaitExec(edge, inside+"pid doomed | grep .")

	c.WaitKubectl("node.kubernetes.io/unreachable", "get", "node", edge, "-o", `jsonpath={.spec.taints[?(@.effect=="NoExecute")].key}`)
	c.Consistently("the pod is not evicted", 3*evictAfter*time.Second, func() error {
		return labtest.Same(c.Kubectl("get", "pod", "till", "-o", "jsonpath={.metadata.uid}{.metadata.deletionTimestamp}"), uid)
	})
	c.Kubectl("delete", "pod", "doomed", "--force")
	// The tunnel and the forwarded ports must follow the lead, too.
	c.Off(c.Holder())

	c.Heal(edge)
	c.Consistently("the Service works while the node catches up", time.Minute, func() error {
		_, err := c.TryExec(edge, "sh", "-c", fetch)
		return err
	})
	c.WaitExec(edge, inside+"! pid doomed | grep .")
	c.WaitKubectl("till started", "logs", "till")
	c.WaitPod("till")
	labtest.Equal(t, "the pod", c.Kubectl("get", "pod", "till", "-o", "jsonpath={.metadata.uid}"), uid)
	labtest.Equal(t, "its process", c.Exec(edge, "sh", "-c", inside+"pid sesame; true"), process)
	labtest.Equal(t, "the page", c.WaitExec(edge, fetch), "open sesame")

	holds := func(secret string) string {
		return "grep -rlF $(printf " + secret + " | base64) " + cacheDir
	}
	c.Exec(edge, "sh", "-c", holds("sesame")+" && ! "+holds("elsewhere"))
	c.Kubectl("delete", "pod", "till", "--grace-period=1")
	c.WaitExec(edge, "! "+holds("sesame"))
	c.Nodeinit("node", "remove", edge, "--yes", "--force")
	c.WaitExec(edge, "! test -e "+cacheDir)
}

func TestTheBalancerKeepsToItsOrder(t *testing.T) {
	c := labtest.Up(t, "3")
	first := c.Machine("n3").Address.String()
	c.Add("1", labtest.Set("role=worker", "apiBalancer=priority", "peers="+first))
	// Only an API server's certificate tells which one it is.
	servers := func() string {
		return c.Exec("n4", "sh", "-c", `for try in 1 2 3 4 5 6; do curl -ksw '%{certs}' -o /dev/null https://127.0.0.1:6444/version | grep -oP '10\.77\.0\.1\d\b'; done | sort -u | xargs`)
	}
	labtest.Equal(t, "the server in use", servers(), first)
	c.Off("n3")
	c.Eventually("the next by name is used", func() error { return labtest.Same(servers(), c.Machine("n1").Address.String()) })

	c.Off("n4")
	c.SetSeed("n4", labtest.Set("role=worker", "apiBalancer=round-robin"))
	c.On(lab.SameAddress, "n4")
	c.Eventually("both are used", func() error { return labtest.Same(len(strings.Fields(servers())), 2) })
}
