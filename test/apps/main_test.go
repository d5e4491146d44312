//go:build e2e && linux

// Package apps runs what an ordinary application needs, and looks at it from outside the cluster.
package apps

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/test/labtest"
)

// waitAnswer asks from the client. Its tries are short, since one may go to a pod whose node is dead.
func waitAnswer(c *labtest.Cluster, address, want string) {
	client := &http.Client{Transport: &http.Transport{DialContext: c.Lab.DialContext, DisableKeepAlives: true}}
	c.Eventually(address+" answers "+want, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(address, "80"), nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && !strings.HasPrefix(string(body), want) {
			err = fmt.Errorf("it answers %q", body)
		}
		return err
	})
}

// expectStopped waits until a unit runs on no node.
func expectStopped(c *labtest.Cluster, unit string) {
	for _, node := range c.Nodes() {
		c.WaitExec(node, "systemctl is-active "+unit+" | grep -x inactive")
	}
}

func expectRunning(c *labtest.Cluster, node, unit string) {
	c.Exec(node, "systemctl", "is-active", unit)
}

// waitFetch waits until a pod gets an answer from a URL.
func waitFetch(c *labtest.Cluster, pod, url, want string) {
	c.WaitKubectl(want, "exec", pod, "--", "timeout", "5", "wget", "-qO-", url)
}

// ipv6Of returns the host that a URL needs for a pod's second address.
func ipv6Of(c *labtest.Cluster, pod string) string {
	return "[" + c.Kubectl("get", "pod", pod, "-o", "jsonpath={.status.podIPs[1].ip}") + "]"
}

var dualStack = labtest.Set("podCIDR=fd00:244::/56", "serviceCIDR=fd00:96::/112")
