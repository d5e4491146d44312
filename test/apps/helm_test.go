//go:build e2e && linux

package apps

import (
	"crypto/rand"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestAChartsDataOutlivesARebootAndItsLossIsReported(t *testing.T) {
	const address, volumes = "10.77.0.210", "ls /var/lib/nodeinit/volumes"
	program := labtest.Need(t, "NODEINIT_HELM")
	chart, err := filepath.Abs("testdata/shop")
	labtest.Must(t, err)
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1", "loadBalancer.addresses="+address))
	c.Add("1", labtest.Set("role=worker", "taints=[shop:NoExecute]"))
	helm := func(args ...string) {
		c.Exec(lab.Client, append([]string{program, "--kubeconfig", c.Kubeconfig(), "--wait=watcher"}, args...)...)
	}
	install := func() {
		began := time.Now()
		helm("install", "shop", chart, "--set", "node=n2")
		t.Logf("the chart is installed after %.0f s", time.Since(began).Seconds())
	}

	install()
	order := rand.Text()
	c.Kubectl("exec", "deployment/shop", "--", "sh", "-c", "echo "+order+" >/data/index.html; sync /data /data/index.html")
	waitAnswer(c, address, order)
	c.Off("n2")
	c.On(lab.SameAddress, "n2")
	waitAnswer(c, address, order)
	labtest.Equal(t, "a loss", c.Node("n1").Has("VolumeLost"), false)

	c.Reflash("n2")
	c.WaitCondition("n1", "VolumeLost", "the volume of the claim default/shop is lost: n2 no longer has")
	c.WaitEvent("default", "persistentvolumeclaim/shop", "VolumeLost")
	c.WaitEvent("default", c.Kubectl("get", "pods", "-l", "app=shop", "-o", "name"), "does not exist")
	labtest.Equal(t, "what stands in for the volume", c.Exec("n2", "sh", "-c", volumes+" || true"), "")

	helm("uninstall", "shop")
	install()
	labtest.Contains(t, "the volumes", c.Exec("n2", "sh", "-c", volumes), "_default_shop")
	labtest.Equal(t, "a loss", c.Node("n1").Has("VolumeLost"), false)
	helm("uninstall", "shop")
	c.WaitKubectl("", "get", "persistentvolumes", "-o", "name")
	labtest.Equal(t, "what is left", c.Exec("n2", "sh", "-c", volumes), "")
}
