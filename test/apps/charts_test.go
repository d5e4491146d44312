//go:build e2e && linux

package apps

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/charttest"
	"github.com/nodeinit/nodeinit/test/labtest"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

// notes shows its version and a value. It can have a claim, and a hook that waits for ever.
const notes = `
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {says: "{{ .Chart.Version }} {{ .Values.says }}"}
{{- if .Values.refuse }}{{ fail (print "it refuses " .Values.refuse) }}{{ end }}
{{- if .Values.claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: "{{ .Release.Name }}"}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Mi}}}
{{- end }}
{{- if .Values.hook }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ .Release.Name }}", annotations: {helm.sh/hook: "{{ .Values.hook }}"}}
spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}
{{- end }}
`

// serveRepository runs one in a pod, and returns its URL.
func serveRepository(t *testing.T, c *labtest.Cluster, versions ...string) string {
	files := map[string][]byte{"index.yaml": charttest.Index("notes", versions...)}
	for _, version := range versions {
		files["notes-"+version+".tgz"] = charttest.Pack(t, "notes", version, notes)
	}
	data, err := json.Marshal(files)
	labtest.Must(t, err)
	c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: repository, namespace: default}, binaryData: %s}`, data))
	c.Apply(`{apiVersion: v1, kind: Service, metadata: {name: repository, namespace: default}, spec: {selector: {app: repository}, ports: [{port: 8080}]}}`)
	c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: repository, namespace: default, labels: {app: repository}}, spec: {
		volumes: [{name: files, configMap: {name: repository}}],
		containers: [{name: main, image: %s, command: [httpd, -f, -p, "8080", -h, /files], volumeMounts: [{name: files, mountPath: /files}]}]}}`, labtest.Toolbox))
	c.WaitPod("repository")
	return "http://" + c.Kubectl("get", "service", "repository", "-o", "jsonpath={.spec.clusterIP}") + ":8080"
}

func TestTheSeedsChartsAreInstalledUpgradedAndLeft(t *testing.T) {
	var c *labtest.Cluster
	server := registrytest.Prepare(t, lab.ClientAddress+":5000", func(ctx context.Context, network, address string) (net.Conn, error) {
		return c.Lab.DialContext(ctx, network, address)
	})
	program, packed := labtest.Need(t, "NODEINIT_HELM"), charttest.Pack(t, "notes", "1.0.0", notes)
	registries := fmt.Sprintf("{%q: {username: %q, password: %q, ca: %q}}", server.Host, server.Username, server.Password, server.CA)
	c = labtest.Up(t, "1", labtest.Set("registries="+registries,
		fmt.Sprintf("charts=[{name: file, chart: notes.tgz, archive: %s, values: {says: founded, claim: true}}]", base64.StdEncoding.EncodeToString(packed))))
	helm := func(args ...string) string {
		return c.Exec(lab.Client, append([]string{program, "--kubeconfig", c.Kubeconfig()}, args...)...)
	}
	apply := func(charts ...string) string {
		c.WaitCurrent()
		c.WriteSeed("home", "registries: "+registries+"\ncharts: ["+strings.Join(charts, ", ")+"]")
		return c.Exec(lab.Client, "sh", "-c", "nodeinit apply --seed home --yes 2>&1")
	}
	says := func(namespace, release, want string) {
		t.Helper()
		c.WaitKubectl(want, "-n", namespace, "get", "configmap", release, "-o", "jsonpath={.data.says}")
	}
	history := func(release, want string) {
		t.Helper()
		c.WaitKubectl(want, "get", "secrets", "-A", "-l", "owner=helm,name="+release, "-o", "jsonpath={.items[*].metadata.labels.status}")
	}
	wellAgain := func() {
		c.Eventually("no chart fails", func() error { return labtest.Same(c.Node("n1").Has("ChartFailing"), false) })
	}

	c.Background(server.Command...)
	c.Push(server, "charts/notes:2.0.0", charttest.Artifact(t, charttest.Pack(t, "notes", "2.0.0", notes)))
	repository := serveRepository(t, c, "3.0.0", "3.1.0")
	says("default", "file", "1.0.0 founded")
	history("file", "deployed")
	withClaim := func(pod string, command ...string) string {
		c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: default}, spec: {terminationGracePeriodSeconds: 0,
			volumes: [{name: data, persistentVolumeClaim: {claimName: file}}],
			containers: [{name: main, image: %s, command: [sleep, inf], volumeMounts: [{name: data, mountPath: /data}]}]}}`, pod, labtest.Toolbox))
		c.WaitPod(pod)
		defer c.Kubectl("delete", "pod", pod)
		return c.Kubectl(append([]string{"exec", pod, "--"}, command...)...)
	}
	order := rand.Text()
	withClaim("writer", "sh", "-c", "echo "+order+" >/data/order; sync /data /data/order")

	t.Log("a file, a registry and a repository, behind two charts that fail")
	const secret = "not-for-the-screen"
	c.WriteFile("home/notes.tgz", string(packed))
	helm("install", "own", "home/notes.tgz", "--set", "says=mine")
	file := func(values string) string { return "{name: file, chart: notes.tgz, values: {" + values + "}}" }
	inRegistry := func(says string) string {
		return fmt.Sprintf("{name: registry, namespace: shop, chart: 'oci://%s/charts/notes', values: {says: %s}}", server.Host, says)
	}
	inRepository := func(version string) string {
		return fmt.Sprintf("{name: pinned, chart: notes, repository: %q, version: %s, values: {says: pinned}}", repository, version)
	}
	said := apply("{name: bad, chart: notes.tgz, values: {refuse: "+secret+"}}", "{name: own, chart: notes.tgz}",
		file("says: founded, claim: true"), inRegistry("first"), inRepository("3.0.0"))
	says("shop", "registry", "2.0.0 first")
	says("default", "pinned", "3.0.0 pinned")
	c.WaitCondition("n1", "ChartFailing", "it refuses [redacted]")
	c.WaitCondition("n1", "ChartFailing", "default/own: a release of that name is there")
	says("default", "own", "1.0.0 mine")
	history("file", "deployed")
	history("registry", "deployed")
	labtest.Equal(t, "what helm lists", helm("list", "--namespace", "shop", "--short"), "registry")
	shown := said + c.Nodeinit("config", "show") + c.Nodeinit("status") + c.Exec("n1", "journalctl", "-u", "nodeinit")
	labtest.Equal(t, "a value on the screen", strings.Contains(shown, secret), false)

	t.Log("new values keep an unpinned version, and a claim that the chart no longer has")
	c.Push(server, "charts/notes:2.1.0", charttest.Artifact(t, charttest.Pack(t, "notes", "2.1.0", notes)))
	settled := []string{"{name: own, chart: notes.tgz, adopt: true, values: {says: adopted}}", inRegistry("second"), inRepository("3.1.0")}
	apply(append(settled, file("says: edited"))...)
	says("default", "own", "1.0.0 adopted")
	says("shop", "registry", "2.0.0 second")
	says("default", "pinned", "3.1.0 pinned")
	history("file", "superseded deployed")
	wellAgain()

	t.Log("the power fails in an upgrade and in an install")
	apply(append(settled, file("says: healed, hook: pre-upgrade"), "{name: new, chart: notes.tgz, values: {says: healed, hook: pre-install}}")...)
	history("file", "superseded deployed pending-upgrade")
	history("new", "pending-install")
	c.WaitKubectl("file new", "get", "jobs", "-o", "jsonpath={.items[*].metadata.name}")
	// This waits for both hooks, so it is only acted on after the cut.
	apply(append(settled, file("says: healed"), "{name: new, chart: notes.tgz, values: {says: healed}}")...)
	c.Off("n1")
	c.On(lab.SameAddress, "n1")
	c.WaitReady()
	history("file", "superseded superseded failed deployed")
	history("new", "deployed")
	says("default", "file", "1.0.0 healed")
	labtest.Contains(t, "the history", helm("history", "file"), "Cut short")
	history("registry", "superseded deployed")
	wellAgain()

	t.Log("without their entries, the releases and the data stay")
	labtest.Contains(t, "what apply says", apply(), "Helm release default/file")
	labtest.Equal(t, "the data", withClaim("reader", "cat", "/data/order"), order)
	labtest.Equal(t, "the releases", strings.Join(strings.Fields(helm("list", "--all-namespaces", "--short")), " "), "file new own pinned registry")
	labtest.Equal(t, "what is left of Helm", c.Exec("n1", "sh", "-c", "pgrep -x helm; ls -A /run/nodeinit/helm"), "")
}
