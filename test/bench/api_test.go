//go:build bench && linux

package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	requestTimeout = 30 * time.Second
	namespace      = "/api/v1/namespaces/default"
)

// apiClient has no retries and no rate limit, which would be measured in the cluster's place.
type apiClient struct {
	host string
	http *http.Client
}

// newAPIClient has a connection of its own for each request that is under way. Without reuse, each request makes one.
func newAPIClient(t *testing.T, config *rest.Config, reuse bool) apiClient {
	secure, err := rest.TLSConfigFor(config)
	labtest.Must(t, err)
	transport := &http.Transport{DialContext: config.Dial, TLSClientConfig: secure, DisableKeepAlives: !reuse, MaxIdleConnsPerHost: writers}
	t.Cleanup(transport.CloseIdleConnections)
	return apiClient{config.Host, &http.Client{Transport: transport, Timeout: requestTimeout}}
}

func (a apiClient) do(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.host+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := a.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// write creates a ConfigMap of a kilobyte.
func (a apiClient) write(ctx context.Context) error {
	_, err := a.do(ctx, http.MethodPost, namespace+"/configmaps",
		`{"metadata": {"generateName": "written-"}, "data": {"value": "`+strings.Repeat("x", 1000)+`"}}`)
	return err
}

func list[T corev1.NodeList | corev1.PodList](ctx context.Context, a apiClient, path string) (items T, _ error) {
	answer, err := a.do(ctx, http.MethodGet, path, "")
	if err != nil {
		return items, err
	}
	return items, json.Unmarshal(answer, &items)
}

// nodesReady returns nil if so many Nodes are Ready.
func (a apiClient) nodesReady(ctx context.Context, want int) error {
	nodes, err := list[corev1.NodeList](ctx, a, "/api/v1/nodes")
	ready := slices.DeleteFunc(nodes.Items, func(n corev1.Node) bool {
		return !slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
	})
	return errors.Join(err, labtest.Same(len(ready), want))
}

// podsReady returns nil if every pod is.
func (a apiClient) podsReady(ctx context.Context) error {
	pods, err := list[corev1.PodList](ctx, a, "/api/v1/pods")
	for _, pod := range pods.Items {
		if !isReady(pod) {
			return fmt.Errorf("the pod %s is not ready: %+v", pod.Name, pod.Status)
		}
	}
	return err
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
