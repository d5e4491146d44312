package placement

import (
	"context"
	"crypto/tls"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

var address = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), cluster.WebhookPort)

//go:embed webhook.yaml
var registration string

// Objects returns what makes the API servers call the webhook, whose certificate is from ca.
func Objects(ca []byte) ([]*unstructured.Unstructured, error) {
	return kube.Manifests(struct {
		Address                 netip.AddrPort
		CA, OptOutLabel, OptOut string
	}{address, base64.StdEncoding.EncodeToString(ca), OptOutLabel, OptOut}, registration)
}

// Service is the webhook for this machine's API server, and the events that explain its work.
type Service struct {
	Client *kube.Client
	Config kube.PlacementConfig
}

// Run serves until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	cert, err := tls.X509KeyPair(s.Config.Serving.Cert, s.Config.Serving.Key)
	if err != nil {
		return fmt.Errorf("read the webhook's certificate: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return fmt.Errorf("serve the webhook: %w", err)
	}
	var (
		nodes watch.Value[[]node]
		pods  watch.Value[[]waitingPod]
	)
	server := &http.Server{
		Handler:           &webhook{catalog: newCatalog(registry.NewClient(s.Config.Registries)), secrets: s.Client, nodes: &nodes},
		ReadHeaderTimeout: 15 * time.Second,
	}
	parts, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	parts.Go(func() error {
		err := server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS13}))
		if errors.Is(err, http.ErrServerClosed) {
			return nil
		}
		return err
	})
	core := corev1.SchemeGroupVersion
	for _, run := range []func(context.Context) error{
		(&kube.Mirror[metav1.PartialObjectMetadata, node]{Client: s.Client, Resource: core.WithResource("nodes"), Keep: keepOfNode, Into: &nodes}).Run,
		(&kube.Mirror[corev1.Pod, waitingPod]{Client: s.Client, Resource: core.WithResource("pods"), FieldSelector: "spec.nodeName=", Keep: keepOfPod, Into: &pods}).Run,
		(&explainer{client: s.Client, nodes: &nodes, pods: &pods}).run,
	} {
		parts.Go(func() error { return run(ctx) })
	}
	return parts.Wait()
}
