//go:build upgrade && linux

package upgrade

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	pace = 50 * time.Millisecond
	// Requests overlap, so that the gap is the cluster's and not that of a timeout.
	requestTimeout = 3 * time.Second
)

// poller makes a request at a steady pace, and notes each that succeeds.
type poller struct {
	stop     func()
	mu       sync.Mutex
	answered []time.Time
}

func poll(t *testing.T, request func(ctx context.Context, n int) error) *poller {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	p := &poller{answered: []time.Time{time.Now()}, stop: func() { cancel(); running.Wait() }}
	t.Cleanup(p.stop)
	running.Go(func() {
		for n, tick := 0, time.Tick(pace); ctx.Err() == nil; n++ {
			running.Go(func() {
				ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
				defer cancel()
				if request(ctx, n) == nil {
					p.mu.Lock()
					defer p.mu.Unlock()
					p.answered = append(p.answered, time.Now())
				}
			})
			<-tick
		}
	})
	return p
}

func (p *poller) expectNoGap(t *testing.T, what string) {
	t.Helper()
	end := time.Now()
	p.stop()
	times := slices.SortedFunc(slices.Values(append(p.answered, end)), time.Time.Compare)
	longest := 1
	for i := 1; i < len(times); i++ {
		if times[i].Sub(times[i-1]) > times[longest].Sub(times[longest-1]) {
			longest = i
		}
	}
	gap := times[longest].Sub(times[longest-1])
	t.Logf("%s: %d answers, with a longest gap of %.2f s from %s", what, len(times)-2, gap.Seconds(), times[longest-1].Format("15:04:05.000"))
	if gap >= 2*time.Second {
		t.Errorf("%s: the gap is not under 2 s", what)
	}
}

func call(ctx context.Context, client *http.Client, method, url, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return response.Status, fmt.Errorf("%s", response.Status)
	}
	return string(answer), err
}

// writer creates ConfigMaps through the VIP, and reads each back.
type writer struct {
	*poller
	acknowledged sync.Map
}

func startWriter(t *testing.T, c *labtest.Cluster, prefix string) *writer {
	config := c.RESTConfig()
	tlsConfig, err := rest.TLSConfigFor(config)
	labtest.Must(t, err)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig, DialContext: c.Lab.DialContext}}
	url := config.Host + "/api/v1/namespaces/default/configmaps"
	w := &writer{}
	w.poller = poll(t, func(ctx context.Context, n int) error {
		name := fmt.Sprint(prefix, "-", n)
		if _, err := call(ctx, client, http.MethodPost, url, fmt.Sprintf(`{"metadata":{"name":%q}}`, name)); err != nil {
			return err
		}
		w.acknowledged.Store(name, true)
		answer, err := call(ctx, client, http.MethodGet, url+"/"+name, "")
		if strings.HasPrefix(answer, "404") {
			t.Errorf("%s was acknowledged, and then not found", name)
		}
		return err
	})
	return w
}

func (w *writer) expectNothingLost(t *testing.T, c *labtest.Cluster) {
	t.Helper()
	w.stop()
	stored := c.Kubectl("get", "configmaps", "-o", "name") + "\n"
	for name := range w.acknowledged.Range {
		if !strings.Contains(stored, fmt.Sprint("/", name, "\n")) {
			t.Errorf("the acknowledged write of %s is lost", name)
		}
	}
}

// serveWeb runs a Service of two replicas, with the budget that keeps one of them up.
func serveWeb(c *labtest.Cluster) {
	c.Apply(fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: main
          image: %s
          command: [sh, -c, "echo web > /tmp/index.html; exec httpd -f -p 8080 -h /tmp"]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: default}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, targetPort: 8080, nodePort: 30080}]}
`, labtest.Toolbox))
	setBudget(c, 1)
	c.WaitKubectl("2", "get", "deployment", "web", "-o", "jsonpath={.status.readyReplicas}")
}

func setBudget(c *labtest.Cluster, available int) {
	c.Apply(fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: default},
		spec: {minAvailable: %d, selector: {matchLabels: {app: web}}}}`, available))
}

func pollWeb(t *testing.T, c *labtest.Cluster) *poller {
	client := &http.Client{Transport: &http.Transport{DialContext: c.Lab.DialContext, DisableKeepAlives: true}}
	url := "http://" + c.Status().VIP.Address + ":30080/"
	return poll(t, func(ctx context.Context, _ int) error {
		answer, err := call(ctx, client, http.MethodGet, url, "")
		if err != nil {
			return err
		}
		return labtest.Same(answer, "web\n")
	})
}
