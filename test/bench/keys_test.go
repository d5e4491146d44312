//go:build bench && linux

package bench

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

var (
	revocation   = figure{name: "revocation", unit: "s", atMost: 5}
	rotationGap  = figure{name: "rotationGap", unit: "s", atMost: 2}
	rotationTime = figure{name: "rotationTime", unit: "s"}
)

func TestKeys(t *testing.T) {
	c := labtest.Up(t, "3")
	for range *runs {
		kim := c.Nodeinit("kubeconfig", "--user", "kim")
		c.WriteFile("kim", kim)
		began := time.Now()
		c.Nodeinit("access", "revoke", "kim")
		took := time.Since(began)
		for _, voter := range c.Nodes() {
			_, err := c.TryExec(lab.Client, "kubectl", "--kubeconfig", "kim", "--server", "https://"+c.Machine(voter).Address.String()+":6443", "get", "pods")
			labtest.Fails(t, "kim at "+voter, err, "logged in")
		}
		record(t, revocation, ours, took.Seconds())
	}
	for range min(*runs, 2) {
		gap, took := rotateUnderLoad(t, c)
		record(t, rotationGap, ours, gap.Seconds())
		record(t, rotationTime, ours, took.Seconds())
	}
}

// rotateUnderLoad writes through the VIP as kubectl would: on a new connection, with the file as the command keeps it.
func rotateUnderLoad(t *testing.T, c *labtest.Cluster) (gap, took time.Duration) {
	path := c.Kubeconfig()
	write := func(ctx context.Context) error {
		config, err := clientcmd.BuildConfigFromFlags("", path)
		if err != nil {
			return err
		}
		config.Dial, config.Proxy = c.Lab.DialContext, http.ProxyURL(nil)
		return newAPIClient(t, config, false).write(ctx)
	}
	ctx, stop := context.WithCancel(t.Context())
	var probe sync.WaitGroup
	defer probe.Wait()
	defer stop()
	began := time.Now()
	last := began
	probe.Go(func() {
		keepTrying(ctx, writePeriod, write, func(at time.Time) {
			if at.Sub(last) > time.Second {
				t.Logf("no write from %s for %s", last.Format(time.StampMilli), at.Sub(last))
			}
			gap, last = max(gap, at.Sub(last)), at
		})
	})
	c.Rotate()
	took = time.Since(began)
	stop()
	probe.Wait()
	return max(gap, time.Since(last)), took
}
