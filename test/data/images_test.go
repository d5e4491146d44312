//go:build e2e && linux

package data

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

func TestNodesGetImagesFromEachOther(t *testing.T) {
	// One registry has two names. The seed has the login for the first.
	const open, private, imported = "open.example.net:5000", "private.example.net:5000", "offline.example.net/app:latest"
	var c *labtest.Cluster
	server := registrytest.Prepare(t, lab.ClientAddress+":5000", func(ctx context.Context, network, address string) (net.Conn, error) {
		return c.Lab.DialContext(ctx, network, address)
	}, "open.example.net", "private.example.net")
	c = labtest.Up(t, "1", labtest.Set("controlPlanes=1",
		fmt.Sprintf(`registries={%q: {ca: %q, username: %q, password: %q}, %q: {ca: %[2]q}}`, open, server.CA, server.Username, server.Password, private)))
	c.Timeout = 90 * time.Second
	c.NameClient("open.example.net", "private.example.net")
	log, busybox := c.Background(server.Command...), c.Busybox("n1")
	saying := func(text string) v1.Image {
		return registrytest.Image(t, "linux/amd64", busybox, registrytest.Layer(t, "says", []byte(text)))
	}
	run := func(pod, node, image, more string) {
		c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: default},
			spec: {nodeName: %s, terminationGracePeriodSeconds: 0, containers: [{name: main, image: %q}], %s}}`, pod, node, image, more))
	}
	says := func(c *labtest.Cluster, pod, want string) { c.WaitKubectl(want, "exec", pod, "--", "cat", "/says") }
	isOn := func(c *labtest.Cluster, image, want string) {
		c.Eventually(image+" is on "+want, func() error {
			var nodes []string
			for _, listed := range decode[[]api.ListedImage](t, c.Nodeinit("image", "list", "--json")) {
				if listed.Name == image {
					nodes = append(nodes, strings.Join(listed.Nodes, " "))
				}
			}
			return labtest.Same(strings.Join(nodes, "; "), want)
		})
	}
	blobsServed := func() int {
		text, err := os.ReadFile(log)
		labtest.Must(t, err)
		return strings.Count(string(text), `"GET /v2/team/open/blobs/`) + strings.Count(string(text), `"GET /v2/team/secret/blobs/`)
	}
	const login = "imagePullSecrets: [{name: login}]"
	c.Kubectl("create", "secret", "docker-registry", "login", "--docker-server", private, "--docker-username", server.Username, "--docker-password", server.Password)
	c.Push(server, "team/open:1", saying("open"))
	c.Push(server, "team/secret:1", saying("secret"))
	importImage(t, c, imported, saying("first"))
	run("open-1", "n1", open+"/team/open:1", "")
	run("secret-1", "n1", private+"/team/secret:1", login)
	c.Add("2", labtest.Set("role=worker"))
	says(c, "open-1", "open")
	says(c, "secret-1", "secret")

	t.Run("an import reaches nodes that join later", func(t *testing.T) {
		c := c.With(t)
		isOn(c, imported, "n1 n2 n3")
		// The tag latest has the kubelet pull at each start.
		run("imported", "n2", imported, "")
		says(c, "imported", "first")
		c.Exec("n2", "sh", "-c", "ctr -n k8s.io images ls name=="+imported+" | grep pinned=pinned")
	})

	t.Run("a private image needs the right to pull it", func(t *testing.T) {
		c := c.With(t)
		digest, err := saying("secret").Digest()
		labtest.Must(t, err)
		run("by-tag", "n2", private+"/team/secret:1", "")
		run("by-digest", "n2", private+"/team/secret@"+digest.String(), "")
		waitEvent(c, "pod/by-tag", "authorization failed")
		waitEvent(c, "pod/by-digest", "authorization failed")
		c.Kubectl("delete", "pod", "by-tag", "by-digest")
	})

	t.Run("a registry serves each blob once", func(t *testing.T) {
		c, before := c.With(t), blobsServed()
		run("open-2", "n2", open+"/team/open:1", "")
		run("secret-2", "n2", private+"/team/secret:1", login)
		says(c, "open-2", "open")
		says(c, "secret-2", "secret")
		if before == 0 || blobsServed() != before {
			t.Errorf("it has served %d blobs, and %d before", blobsServed(), before)
		}
	})

	t.Run("with no registry, and a node that has another content under the tag", func(t *testing.T) {
		c := c.With(t)
		c.Exec("n2", "ctr", "-n", "k8s.io", "images", "tag", "--force", imported, open+"/team/open:1")
		c.Eventually("the leader knows of both", func() error { return labtest.Same(strings.Count(c.Nodeinit("image", "list"), open+"/team/open:1"), 2) })
		c.Exec(lab.Client, "nft", "add table inet uplink; add chain inet uplink in { type filter hook input priority 0; }; add rule inet uplink in tcp dport 5000 drop")
		run("open-3", "n3", open+"/team/open:1", "")
		says(c, "open-3", "open")
	})

	t.Run("a node that was off catches up, and one that is flashed again", func(t *testing.T) {
		c := c.With(t)
		c.Kubectl("delete", "pods", "--all")
		c.Off("n3")
		c.WaitSilent("n3")
		importImage(t, c, "offline.example.net/other:1", saying("other"))
		c.Nodeinit("image", "remove", imported)
		c.On(lab.SameAddress, "n3")
		isOn(c, "offline.example.net/other:1", "n1 n2 n3")
		isOn(c, imported, "")
		c.Reflash("n2")
		c.WaitExec("n2", "ctr -n k8s.io images ls -q | grep offline.example.net/other:1")
	})
}
