//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

// One server is both the mirror of a registry that does not exist, with the seed's login, and a private registry that needs a pull secret.
const (
	mirrored    = "mirrored.example.net/"
	privateName = "private.example.net"
	private     = privateName + ":5000/"
)

func TestImagesArePulledAndPlacedByPlatform(t *testing.T) {
	var c *labtest.Cluster
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		return c.Lab.DialContext(ctx, network, address)
	}
	server := registrytest.Prepare(t, lab.ClientAddress+":5000", dial, privateName)
	c = labtest.Up(t, "1", labtest.Set("images=["+mirrored+"seeded:1]", fmt.Sprintf(
		`registries={mirrored.example.net: {mirrors: "https://%[1]s"}, %[1]q: {username: %[2]q, password: %[3]q, ca: %[4]q}, "%[5]s:5000": {ca: %[4]q}}`,
		server.Host, server.Username, server.Password, server.CA, privateName)))
	c.Add("1")
	c.WaitCondition("n2", "PullFailing", "seeded:1")
	c.NameClient(privateName)
	c.Background(server.Command...)

	busybox := c.Busybox("n1")
	pc, pi := registrytest.Image(t, "linux/amd64", busybox), registrytest.Image(t, "linux/arm64")
	for _, tag := range []string{"seeded:1", "pulled:1", "all:1"} {
		c.Push(server, tag, registrytest.Index(t, pi, registrytest.Image(t, "linux/arm/v7"), pc))
	}
	c.Push(server, "pc:1", pc)
	c.Push(server, "pi:1", pi)

	step := func(name string, check func(*testing.T, *labtest.Cluster)) {
		t.Run(name, func(t *testing.T) { check(t, c.With(t)) })
	}
	step("each node pulls its own platform", checkPulls)
	step("an archive reaches every node", func(t *testing.T, c *labtest.Cluster) {
		labtest.Must(t, tarball.WriteToFile(filepath.Join(c.Lab.SeedDir(), "app.tar"), name.MustParseReference(offline), pc))
		checkImport(t, c)
	})
	step("a pod that no node can run says why", checkUnrunnablePod)
	addNodeObjects(c)
	step("replicas go only where they run", func(t *testing.T, c *labtest.Cluster) {
		c.Kubectl("create", "secret", "docker-registry", "login", "--docker-server", privateName+":5000", "--docker-username", server.Username, "--docker-password", server.Password)
		checkReplicas(t, c)
	})
	step("a DaemonSet follows its image", checkDaemonSet)
	step("some pods are left as they are", checkUnchangedPods)
}

func stored(c *labtest.Cluster, node, image string) string {
	return c.Exec(node, "ctr", "-n", "k8s.io", "images", "ls", "name=="+image)
}

func checkPulls(t *testing.T, c *labtest.Cluster) {
	pulled := c.Nodeinit("image", "pull", mirrored+"pulled:1")
	for _, node := range c.Nodes() {
		labtest.Contains(t, "the result", pulled, node+": "+mirrored+"pulled:1 for linux/amd64")
		c.WaitExec(node, "ctr -n k8s.io images ls name=="+mirrored+"seeded:1 | grep pinned && systemctl show nodeinit -P StatusText | grep -v PullFailing")
	}
	c.Kubectl("run", "pulled", "--image", mirrored+"pulled:1", "--image-pull-policy=Never")
	c.WaitKubectl("linux/amd64", "exec", "pulled", "--", "cat", "/platform")
	labtest.Equal(t, "the platforms", c.Nodeinit("image", "platforms", mirrored+"all:1"), "linux/amd64\nlinux/arm/v7\nlinux/arm64")

	_, err := c.TryNodeinit("image", "pull", mirrored+"pi:1")
	labtest.Fails(t, "a pull for another platform", err, "n2: skipped: "+mirrored+"pi:1 is for linux/arm64, and this node is linux/amd64")
	_, err = c.TryNodeinit("image", "pull", private+"pc:1")
	labtest.Fails(t, "a pull without the login", err, "username and password under registries")
	if journal := c.Exec("n1", "journalctl", "--no-pager"); strings.Contains(journal, `b' \`) {
		t.Error("the registry's password is in the journal")
	}
}

const offline = "offline.example.net/app:1"

func checkImport(t *testing.T, c *labtest.Cluster) {
	c.Exec(lab.Client, "sh", "-c", "head -c 100000 app.tar > short.tar")
	_, err := c.TryNodeinit("image", "import", "short.tar")
	labtest.Fails(t, "importing half an archive", err, "unexpected EOF")

	labtest.Contains(t, "the result", c.Nodeinit("image", "import", "app.tar"), "n2: "+offline+" for linux/amd64")
	labtest.Contains(t, "the image on n1", stored(c, "n1", offline), "pinned")
	c.WaitKubectl("linux amd64", "run", "probe", "--image", offline, "--dry-run=server", "-o", requiredValues)
	c.Kubectl("run", "imported", "--image", offline)
	c.WaitPod("imported")

	labtest.Contains(t, "the result", c.Nodeinit("image", "remove", offline), "n2: removed")
	c.WaitKubectl("", "run", "probe", "--image", offline, "--dry-run=server", "-o", requiredValues)
	labtest.Equal(t, "the running pod", c.Kubectl("exec", "imported", "--", "cat", "/platform"), "linux/amd64")
}
