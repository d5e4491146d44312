//go:build e2e && linux

package scenarios

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const legacyToken = `
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: robot, namespace: default, annotations: {kubernetes.io/service-account.name: default}}
`

func putSecret(c *labtest.Cluster, name string) {
	c.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, immutable: true, metadata: {name: %s, namespace: default}, stringData: {text: sesame}}", name))
}

func expectSecrets(c *labtest.Cluster, names ...string) {
	for _, name := range names {
		c.WaitKubectl("sesame", "get", "secret", name, "-o", "go-template={{.data.text | base64decode}}")
	}
}

// expectOneKey waits until etcd has every Secret under the seed's token, and no API server would read with another key.
func expectOneKey(t *testing.T, c *labtest.Cluster, voter string) {
	t.Helper()
	name := string(keyringOf(c).Signer())
	etcd := c.Etcd(voter, labtest.NodeEtcd)
	defer etcd.Close()
	secrets := must(etcd.Get(t.Context(), "/registry/secrets/", clientv3.WithPrefix())).Kvs
	for _, secret := range secrets {
		if !bytes.HasPrefix(secret.Value, []byte("k8s:enc:secretbox:v1:"+name+":")) {
			t.Errorf("%s is under %.40q", secret.Key, secret.Value)
		}
	}
	if len(secrets) == 0 {
		t.Error("there is no Secret")
	}
	c.Eventually("the old key of Secrets is gone", func() error {
		return labtest.Same(c.Exec(voter, "grep", "-o", `"name":"[^"]*"`, "/run/nodeinit/kube-apiserver/encryption.json"), `"name":"`+name+`"`)
	})
}

func podsOf(c *labtest.Cluster) string {
	return c.Kubectl("get", "pods", "-A", "-o", "jsonpath={.items[*].status.containerStatuses[*].containerID}")
}

// callsTheAPI is what a pod does that read its CA as it started, and reads its token again now and then.
func callsTheAPI(c *labtest.Cluster, ca, token string) error {
	client := must(rest.HTTPClientFor(&rest.Config{BearerToken: token, Dial: c.Lab.DialContext, Proxy: http.ProxyURL(nil), TLSClientConfig: rest.TLSClientConfig{CAData: []byte(ca)}}))
	response, err := client.Get("https://" + lab.VIP + ":6443/api")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return labtest.Same(response.StatusCode, http.StatusOK)
}

func TestARotationEndsEveryOldCredentialAndNoPod(t *testing.T) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	c := labtest.Up(t, "3", labtest.Set(`manifests=[{apiVersion: v1, kind: ConfigMap, metadata: {name: seeded}, data: {value: first}}]`))
	voters := c.Nodes()
	c.Nodeinit("seed", "build", "--worker", "-o", "worker")
	oldSeed, workerSeed := labtest.UserData(c.Exec(lab.Client, "cat", "user-data")), labtest.UserData(c.Exec(lab.Client, "cat", "worker/user-data"))
	off, edge := c.Add("1", workerSeed)[0], c.AddBehindNAT()
	c.Serve("web", "n2")
	c.Serve("other", "n3")
	putSecret(c, "key")
	c.Apply(legacyToken)
	c.Expect("seeded", "first")
	c.Kubectl("patch", "configmap", "seeded", "-p", `{"data": {"value": "edited"}}`)
	old := everyCredential(c, "n1")
	expectAllWork(t, c, old, voters...)
	pods, podsCA := podsOf(c), c.Kubectl("exec", "web", "--", "cat", account+"ca.crt")
	offCard := onDiskOf(c, off, workerKeyringOf(c))
	c.Off(off)
	c.WaitStatus("it is missed", func(api.Status) error { return labtest.Same(c.Node(off).Has("NodeSilent"), true) })

	_, err := c.TryNodeinit("rotate")
	labtest.Fails(t, "a rotation that nobody agreed to", err, "Off: "+off)
	c.Exec(lab.Client, "sh", "-c", "! ls *.former-tokens")
	said := c.Rotate()
	labtest.Contains(t, "what it says", said, "to catch up when back: "+off)
	labtest.Contains(t, "what it says", said, "Give a new kubeconfig to kim")

	expectAllRefused(t, c, old, voters...)
	labtest.Equal(t, "the containers", podsOf(c), pods)
	expectSecrets(c, "key")
	expectOneKey(t, c, "n1")
	c.Expect("seeded", "edited")
	c.ExpectReach("web", "other")
	labtest.Must(t, callsTheAPI(c, podsCA, c.Kubectl("exec", "web", "--", "cat", account+"token")))
	labtest.Must(t, callsTheAPI(c, podsCA, c.Kubectl("get", "secret", "robot", "-o", "go-template={{.data.token | base64decode}}")))
	labtest.Equal(t, "the CAs for aggregated APIs", strings.Count(c.Kubectl("-n", "kube-system", "get", "configmap", "extension-apiserver-authentication", "-o", "jsonpath={.data}"), "BEGIN"), 2)
	c.WaitKubectl("ok", "get", "--raw", "/api/v1/nodes/"+edge+"/proxy/healthz") // Its tunnel follows the last change of leader.
	c.Nodeinit("kubeconfig", "--user", "kim", "-o", "kim")
	must(as(c, "kim", "get", "secrets"))
	labtest.Contains(t, "a new card", c.Exec(lab.Client, "sh", "-c", "nodeinit seed build -o more 2>&1"), "join-only")

	t.Log("the node that was off catches up, once")
	c.On(lab.NewAddress, off)
	c.WaitReady()
	c.WaitStatus("nobody is awaited", func(s api.Status) error { return labtest.Same(len(s.Rotation.Behind), 0) })
	expectAllRefused(t, c, offCard, c.Nodes(edge)...)
	c.Exec(off, "sh", "-c", "grep niw1- /var/lib/nodeinit/tokens.json && ! grep -r ni1- /var/lib/nodeinit/*.json")

	t.Log("an old card opens nothing, a new one joins, and one that is reset needs no visit")
	late := c.Add("1", oldSeed, labtest.NoWait())[0]
	c.WaitConsole(late, "WrongToken")
	c.Off(late)
	c.SetSeed(late)
	c.On(lab.SameAddress, late)
	c.Nodeinit("node", "reset", "n3", "--yes")
	c.WaitReady()
	c.ExpectNodes("n1", "n2", "n3", off, edge, late)

	t.Log("it all outlasts a power cut, and the configuration can still be changed")
	c.Off(c.Nodes()...)
	c.On(lab.SameAddress, c.Nodes()...)
	c.WaitReady()
	expectSecrets(c, "key")
	c.Expect("seeded", "edited")
	c.WriteSeed("next", "labels: {rotated: yes}")
	c.Nodeinit("apply", "--seed", "next", "--yes")
	c.WaitExec(lab.Client, "nodeinit doctor")
}
