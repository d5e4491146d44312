package worker

import (
	"context"
	"net/http"
	"os"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
)

// Probes show what the node's components have achieved.
type Probes interface {
	API(access kube.Access) (API, error)
	CNIConfig() ([]byte, error)
	Healthy(ctx context.Context, url string) bool
}

// API is Kubernetes, as the kubelet may use it.
type API interface {
	Node(ctx context.Context, name string) (corev1.Node, error)
	SetNodeLabels(ctx context.Context, name string, labels map[string]*string) error
	AnnotateNode(ctx context.Context, name, key, value string) error
}

// LocalProbes are the Probes of this machine.
type LocalProbes struct{ session kube.Session }

// API returns the same client for as long as the access is the same.
func (p *LocalProbes) API(access kube.Access) (API, error) { return p.session.Client(access) }

// CNIConfig returns what flannel has written in this boot.
func (*LocalProbes) CNIConfig() ([]byte, error) { return os.ReadFile(component.CNIConfig) }

// Healthy asks a component's health endpoint.
func (*LocalProbes) Healthy(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
