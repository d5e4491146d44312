//go:build e2e && linux

package defaults

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

const sharedServiceAddress = "10.77.0.210"

// n2 is on the voter's LAN, and n3 is reached through the tunnel.
func TestTheNetworkIsClosedButForWhatIsPublished(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1", "podCIDR=fd00:244::/56", "serviceCIDR=fd00:96::/112",
		"loadBalancer.addresses=["+sharedServiceAddress+"]", "trustedNetworks=[10.77.0.3/32]"))
	c.Add("1", labtest.NoWait(), labtest.Set("role=worker"))
	c.Add("1", labtest.Site(lab.Routed), labtest.Set("role=worker", "peers=["+c.Machine("n1").Address.String()+"]"))
	c.Timeout = 40 * time.Second
	for pod, node := range map[string]string{"near": "n1", "next": "n2", "far": "n3"} {
		c.Serve(pod, node)
	}
	t.Run("firewall", func(t *testing.T) { testFirewall(t, c.With(t)) })
	t.Run("shared address", func(t *testing.T) { testSharedAddress(t, c.With(t)) })
	t.Run("registry", func(t *testing.T) { testRegistryOfTheManual(t, c.With(t)) })
	t.Run("policies", func(t *testing.T) { testPoliciesFailClosed(t, c.With(t)) })
}

func podURL(c *labtest.Cluster, pod string, family int) string {
	return "http://" + net.JoinHostPort(c.Kubectl("get", "pod", pod, "-o", fmt.Sprintf("jsonpath={.status.podIPs[%d].ip}", family)), "8080")
}

// noAnswerAt returns an error unless the connection times out or is refused.
func noAnswerAt(c *labtest.Cluster, machine, url string) error {
	status, err := c.TryExec(machine, "sh", "-c", `curl -ks -o /dev/null -m 1 "$0"; echo $?`, url)
	if err == nil && status != "7" && status != "28" {
		return fmt.Errorf("from %s, curl %s ends with %s", machine, url, status)
	}
	return err
}

func testFirewall(t *testing.T, c *labtest.Cluster) {
	for _, way := range [][2]string{{"near", "next"}, {"near", "far"}, {"far", "next"}} {
		c.ExpectReach(way[0], way[1])
	}
	c.WaitKubectl("far", "exec", "near", "--", "timeout", "3", "wget", "-qO-", podURL(c, "far", 1))
	for _, node := range []string{"n1", "n3"} {
		c.WaitExec(node, "curl -sfm 2 "+podURL(c, "next", 0)+" && curl -sfm 2 "+podURL(c, "next", 1))
	}

	n1 := c.Machine("n1").Address.String()
	c.Exec(lab.Client, "sh", "-ec", "ip address add 10.77.0.3/32 dev eth0; ip route add 10.244.0.0/16 via "+n1+"; ip route add 10.96.0.0/16 via "+n1)
	for _, pod := range []string{"near", "next", "far"} {
		for _, url := range []string{podURL(c, pod, 0), "http://" + c.Kubectl("get", "service", pod, "-o", "jsonpath={.spec.clusterIP}")} {
			c.WaitExec(lab.Client, "curl -sfm 2 --interface 10.77.0.3 "+url)
			labtest.Must(t, noAnswerAt(c, lab.Client, url))
		}
	}
	c.Kubectl("patch", "service", "far", "-p", `{"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}}`)
	c.WaitExec(lab.Client, "curl -sfm 2 http://"+n1+":30080")
}

func testSharedAddress(t *testing.T, c *labtest.Cluster) {
	c.Kubectl("label", "node", "n2", "node.kubernetes.io/exclude-from-external-load-balancers=")
	for service, port := range map[string]string{"next": "port: 80", "far": "port: 81", "near": "port: 80, protocol: UDP"} {
		c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s-shared, namespace: default, annotations: {metallb.io/allow-shared-ip: one}},
			spec: {type: LoadBalancer, loadBalancerIP: %s, selector: {app: %[1]s}, ports: [{%[3]s, targetPort: 8080}]}}`, service, sharedServiceAddress, port))
		c.WaitKubectl(sharedServiceAddress, "get", "service", service+"-shared", "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")
	}
	c.WaitExec(lab.Client, "curl -sfm 2 http://"+sharedServiceAddress+" | grep next && curl -sfm 2 http://"+sharedServiceAddress+":81 | grep far")
	for _, url := range []string{"https://%s:6443", "https://%s:10250", "http://%s:30080"} {
		c.WaitExec(lab.Client, "curl -ksm 2 "+fmt.Sprintf(url, c.Machine("n1").Address))
		labtest.Must(t, noAnswerAt(c, lab.Client, fmt.Sprintf(url, sharedServiceAddress)))
	}
}

func testRegistryOfTheManual(t *testing.T, c *labtest.Cluster) {
	manual, err := os.ReadFile("../../docs/containers.md")
	labtest.Must(t, err)
	example := regexp.MustCompile("(?s)## A registry inside the cluster\n+```yaml\n(.*?)```").FindSubmatch(manual)
	if example == nil {
		t.Fatal("the manual has no such example")
	}
	labtest.Must(t, tarball.WriteToFile(filepath.Join(c.Lab.SeedDir(), "registry.tar"), name.MustParseReference("registry:3"), distributionImage(t)))
	c.Nodeinit("image", "import", "registry.tar", "--name", "registry:3")
	c.Apply(string(example[1]))
	c.WaitPod("registry-0")

	tag, err := name.NewTag(c.Machine("n1").Address.String()+":30500/app:1", name.Insecure)
	labtest.Must(t, err)
	app := registrytest.Image(t, "linux/amd64", c.Busybox("n1"))
	c.Eventually("the registry takes an image", func() error {
		return remote.Write(tag, app, remote.WithTransport(&http.Transport{DialContext: c.Lab.DialContext}))
	})
	for _, node := range []string{"n1", "n3"} {
		c.Kubectl("run", "pulled-"+node, "--image", "localhost:30500/app:1", "--overrides", `{"spec": {"terminationGracePeriodSeconds": 0, "nodeName": "`+node+`"}}`)
		c.WaitPod("pulled-" + node)
	}
}

// distributionImage stands in for the public image, with the same program from Debian.
func distributionImage(t *testing.T) v1.Image {
	program, err := exec.LookPath("docker-registry")
	labtest.Must(t, err)
	libraries, err := exec.Command("ldd", program).Output()
	labtest.Must(t, err)
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, path := range append(regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1), program) {
		content, readErr := os.ReadFile(path)
		headerErr := archive.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))})
		_, err := archive.Write(content)
		labtest.Must(t, errors.Join(readErr, headerErr, err))
	}
	labtest.Must(t, archive.Close())
	config := registrytest.Layer(t, "config.yml", []byte(`{version: 0.1, storage: {filesystem: {rootdirectory: /var/lib/registry}}, http: {addr: ":5000"}}`))
	image, err := mutate.Config(registrytest.Image(t, "linux/amd64", layer.Bytes(), config), v1.Config{Cmd: []string{program, "serve", "/config.yml"}})
	labtest.Must(t, err)
	return image
}

func testPoliciesFailClosed(t *testing.T, c *labtest.Cluster) {
	const label = `nodeinit\.internal/network-policy`
	policy := func(selector string) {
		c.Apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: default}, spec: {podSelector: ` + selector + `}}`)
	}
	expectSelected := func(selected map[string]bool) {
		for labels, want := range selected {
			c.WaitKubectl(map[bool]string{true: "true"}[want], "run", "probe", "--image", labtest.Toolbox, "--labels", labels, "--dry-run=server", "-o", "jsonpath={.spec.nodeSelector."+label+"}")
		}
	}
	c.Kubectl("create", "deployment", "early", "--image", labtest.Toolbox, "--", "httpd", "-f")
	c.Kubectl("rollout", "status", "deployment/early")
	c.Serve("other", "n2")
	guarded := []string{podURL(c, "next", 0), podURL(c, "next", 1)}

	policy(`{matchLabels: {a: b}, matchExpressions: [{key: c, operator: NotIn, values: [d]}, {key: e, operator: Exists}, {key: f, operator: DoesNotExist}]}`)
	expectSelected(map[string]bool{"a=b,e=1": true, "a=b,e=1,c=x": true})
	expectSelected(map[string]bool{"a=x,e=1": false, "e=1": false, "a=b": false, "a=b,e=1,c=d": false, "a=b,e=1,f=1": false})
	policy(`{matchExpressions: [{key: app, operator: In, values: [next, early]}]}`)
	expectSelected(map[string]bool{"app=next": true, "app=other": false})
	for _, url := range guarded {
		c.Eventually("the selected pod is closed", func() error { return noAnswerAt(c, "n1", url) })
	}
	c.Eventually("it is closed to its neighbour", func() error {
		out, _ := c.TryKubectl("exec", "other", "--", "sh", "-c", "timeout 1 wget -qO- "+guarded[0]+" 2>/dev/null || echo closed")
		return labtest.Same(out, "closed")
	})
	c.Serve("late", "n2")
	selected := strings.Replace(placedWorkload("Pod", "again", "nodeSelector: {kubernetes.io/os: linux},"), "app: again", "app: early", 1)
	c.Apply(selected)
	labtest.Contains(t, "applying a selected pod again", kubectlOnManifest(c, selected, "apply --server-side"), "status 0")
	c.ExpectReach("other", "late")
	c.ExpectReach("next", "far")

	if c.Kubectl("get", "node", "n2", "-o", "jsonpath={.metadata.labels."+label+"}") != "true" {
		c.WaitCondition("n2", "PolicyNotEnforced", "its kernel has no nftables queue")
		for _, text := range []string{"so the pod is evicted", "3 of 3 nodes lack it", "Delete the pod"} {
			c.Eventually("an event explains", func() error {
				return labtest.Holds(c.Kubectl("get", "events", "--field-selector", "reason=PolicyNotEnforced"), text)
			})
		}
		_, err := c.TryKubectl("run", "pinned", "--image", labtest.Toolbox, "--labels", "app=next", "--overrides", `{"spec": {"nodeName": "n2"}}`)
		labtest.Fails(t, "a selected pod that names such a node", err, "cannot enforce policies")

		c.ExecInput("n1", "table inet down { chain output { type filter hook output priority 0; tcp dport 9746 reject with tcp reset; }; }\n", "nft", "-f", "-")
		_, err = c.TryKubectl("run", "unseen", "--image", labtest.Toolbox, "--labels", "app=next", "--dry-run=server")
		labtest.Fails(t, "a selected pod while the webhook is down", err, "required.network-policy.nodeinit.internal")
		c.Kubectl("run", "unseen", "--namespace", "kube-system", "--image", labtest.Toolbox, "--dry-run=server")
		c.Exec("n1", "nft", "delete", "table", "inet", "down")
	}

	// Addresses are given anew at a boot, so the client asks them all, and the answers say who is open.
	node := strings.TrimSuffix(c.Kubectl("get", "node", "n2", "-o", "jsonpath={.spec.podCIDR}"), ".0/24")
	c.Off("n2")
	c.On(lab.SameAddress, "n2")
	answers := ""
	c.Timeout = time.Minute
	c.Eventually("the pods are back", func() error {
		out, _ := c.TryExec("n1", "sh", "-c", "curl -sZm 0.3 'http://"+node+".[2-12]:8080'; true")
		answers += out
		running, _ := c.TryKubectl("exec", "next", "--", "wget", "-qO-", "http://127.0.0.1:8080")
		return errors.Join(labtest.Holds(out, "other"), labtest.Holds(out, "late"), labtest.Same(running, "next"))
	})
	if strings.Contains(answers, "next") {
		t.Error("the selected pod answered while its node started")
	}
	c.Kubectl("delete", "networkpolicy", "deny")
	c.ExpectReach("near", "next")

	// Neither the firewall nor the guard needs the control plane.
	url := podURL(c, "next", 0)
	c.Off("n1")
	c.Exec("n2", "systemctl", "restart", "nodeinit")
	c.Consistently("the pod network works", 3*time.Second, func() error {
		_, err := c.TryExec("n3", "curl", "-sfm", "3", url)
		return err
	})
}
