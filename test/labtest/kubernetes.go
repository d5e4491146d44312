//go:build linux

package labtest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeinit/nodeinit/pkg/lab"
)

// attemptTimeout lets Put and Expect try again when a server dies in mid-request.
const attemptTimeout = 10 * time.Second

// kubeconfig returns the path of the cluster's own kubeconfig. It is fetched
// once, so that later commands also show that it stays valid.
func (c *Cluster) kubeconfig(ctx context.Context) (string, error) {
	path := filepath.Join(c.Lab.SeedDir(), ".labtest-kubeconfig")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	content, err := c.Lab.ClusterKubeconfig(ctx)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(c.Lab.SeedDir(), ".labtest-")
	if err != nil {
		return "", err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(file.Name(), path)
}

// Kubeconfig returns the path of the kubeconfig that Kubectl uses. It works on the client.
func (c *Cluster) Kubeconfig() (path string) {
	c.t.Helper()
	c.eventually("a node gives a kubeconfig", func(ctx context.Context) (err error) {
		path, err = c.kubeconfig(ctx)
		return err
	})
	return path
}

// RESTConfig configures client-go in the test's process to talk from the client.
func (c *Cluster) RESTConfig() *rest.Config {
	c.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	c.must(err)
	config.Dial = c.Lab.DialContext
	config.Proxy = http.ProxyURL(nil)
	return config
}

func (c *Cluster) kubectl(ctx context.Context, input string, args ...string) (string, error) {
	path, err := c.kubeconfig(ctx)
	if err != nil {
		return "", err
	}
	return c.run(ctx, lab.Client, input, append([]string{"kubectl", "--kubeconfig", path}, args...))
}

// TryKubectl runs kubectl on the client, against the server that the cluster's
// kubeconfig names: the VIP, or else the first of apiNames.
func (c *Cluster) TryKubectl(args ...string) (string, error) {
	ctx, cancel := c.context()
	defer cancel()
	return c.kubectl(ctx, "", args...)
}

// Kubectl is TryKubectl for a command that must succeed.
func (c *Cluster) Kubectl(args ...string) string {
	c.t.Helper()
	output, err := c.TryKubectl(args...)
	c.must(err)
	return output
}

// Apply applies a manifest, as soon as the API takes it.
func (c *Cluster) Apply(manifest string) {
	c.t.Helper()
	c.eventually("a manifest is applied", func(ctx context.Context) error {
		_, err := c.kubectl(ctx, manifest, "--request-timeout", attemptTimeout.String(), "apply", "--server-side", "--validate=false", "-f", "-")
		return err
	})
}

// Put stores a value in a ConfigMap, and returns once the write is acknowledged.
func (c *Cluster) Put(name, value string) {
	c.t.Helper()
	c.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: %q}, data: {value: %q}}", name, value))
}

// Expect waits for the API to answer, and fails unless it has what Put stored.
func (c *Cluster) Expect(name, want string) {
	c.t.Helper()
	var got string
	c.eventually("the API answers", func(ctx context.Context) (err error) {
		got, err = c.kubectl(ctx, "", "--request-timeout", attemptTimeout.String(), "--namespace", "default",
			"get", "configmap", name, "--ignore-not-found", "--output", "jsonpath=<{.data.value}>")
		return err
	})
	if got == "" {
		c.t.Fatalf("the ConfigMap %s is gone; it held %q", name, want)
	}
	if got != "<"+want+">" {
		c.t.Fatalf("the ConfigMap %s holds %s, want <%s>", name, got, want)
	}
}
