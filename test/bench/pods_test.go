//go:build bench && linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	webPort = "30080"
	// Kubernetes by itself takes six minutes.
	moveTimeout = 8 * time.Minute

	webService    = `{"metadata": {"name": "web"}, "spec": {"type": "NodePort", "selector": {"app": "web"}, "ports": [{"port": 8080, "nodePort": ` + webPort + `}]}}`
	webDeployment = `{"metadata": {"name": "web"}, "spec": {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": {"metadata": {"labels": {"app": "web"}}, "spec": {
	"tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}],
	"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor", "labelSelector": {"matchLabels": {"app": "web"}}}],
	"containers": [{"name": "main", "image": "` + labtest.Toolbox + `", "command": ["httpd", "-f", "-p", "8080"]}]}}}}`
)

func TestPodFailover(t *testing.T) {
	for run := range *runs {
		for _, s := range []side{ours, peer} {
			t.Run(fmt.Sprintf("%s/%d", s, run+1), func(t *testing.T) {
				f, _ := form(t, s)
				unrouted, replaced := f.losePods(f.leadingHolder(f.Cluster))
				record(t, serviceFailover, s, unrouted.Seconds())
				record(t, podFailover, s, replaced.Seconds())
			})
		}
	}
}

// replicasReady returns nil if three are, beside any on one node.
func (f formed) replicasReady(ctx context.Context, except string) error {
	// A request to the VIP's last holder would wait for long.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	pods, err := list[corev1.PodList](ctx, f.api, namespace+"/pods?labelSelector=app=web")
	ready := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == except || !isReady(pod) })
	return errors.Join(err, labtest.Same(len(ready), len(voters)))
}

// losePods cuts the power of a machine with one replica of three. It returns the times until the last connection to their Service that failed, and until there are three again.
func (f formed) losePods(dead string) (unrouted, replaced time.Duration) {
	ctx, stop := context.WithTimeout(f.t.Context(), moveTimeout)
	defer stop()
	for path, object := range map[string]string{namespace + "/services": webService, "/apis/apps/v1/namespaces/default/deployments": webDeployment} {
		_, err := f.api.do(ctx, http.MethodPost, path, object)
		labtest.Must(f.t, err)
	}
	address := net.JoinHostPort(f.Machine(f.Nodes(dead)[0]).Address.String(), webPort)
	dial := func() error {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), 900*time.Millisecond)
		defer cancel()
		conn, err := f.Lab.DialContext(attempt, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	f.Eventually("each node has a replica", func() error { return f.replicasReady(ctx, "") })
	f.Eventually("the Service answers", dial)
	time.Sleep(15 * time.Second) // No machine of a real cluster dies before its kubelet's second heartbeat.

	var (
		probe sync.WaitGroup
		mu    sync.Mutex
	)
	began := time.Now()
	f.Off(dead)
	probe.Go(func() {
		keepTrying(ctx, writePeriod, func(context.Context) error {
			tried, err := time.Since(began), dial()
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				unrouted = max(unrouted, tried)
			}
			return err
		}, func(time.Time) {})
	})
	at, err := poll(ctx, "the replica runs elsewhere", func() error { return f.replicasReady(ctx, dead) })
	stop()
	probe.Wait()
	labtest.Must(f.t, err)
	if unrouted == 0 {
		f.t.Fatal("no connection failed, so the machine had no replica")
	}
	return unrouted, at.Sub(began)
}
