// Package metricsapi stands in for metrics-server until somebody asks for a figure.
//
// Kubernetes asks an aggregated API what it serves all the time, and deletes no namespace while one is
// silent. The leader answers that itself, and runs metrics-server only while figures are in demand.
package metricsapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/limit"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

//go:embed endpoint.yaml
var endpoint string

// Front is the leader's part.
type Front struct {
	Units  *units.Manager
	Health *health.Reporter
}

func (f *Front) serve(ctx context.Context, config frontConfig, client *kube.Client) error {
	serving, dialling, err := configureTLS(config)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint(":", cluster.MetricsAPIPort))
	if err != nil {
		return err
	}
	transport := &http.Transport{TLSClientConfig: dialling, ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	behind := &backend{transport: transport, keep: func(ctx context.Context, wanted bool) {
		f.Health.Set(addon.Condition(serverUnit, f.Units.Keep(ctx, config.server, wanted || f.Units.OnTrial(serverUnit))))
	}}

	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return behind.run(ctx) })
	parts.Go(func() error { return keepEndpoint(ctx, client, config.address) })
	parts.Go(func() error { return limit.MetricsAPI.Serve(ctx, listener, serving, behind.handler()) })
	return parts.Wait()
}

// configureTLS admits only the API servers, since the headers that name their caller are passed on.
func configureTLS(front frontConfig) (serving, dialling *tls.Config, _ error) {
	own, ownErr := tls.X509KeyPair(front.serving.Cert, front.serving.Key)
	asClient, clientErr := tls.X509KeyPair(front.client.Cert, front.client.Key)
	serving = &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{own}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	dialling = &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{asClient}, RootCAs: x509.NewCertPool()}
	serving.ClientCAs.AppendCertsFromPEM(front.clientCA)
	dialling.RootCAs.AppendCertsFromPEM(front.serverCA)
	return serving, dialling, errors.Join(ownErr, clientErr)
}

func keepEndpoint(ctx context.Context, client *kube.Client, address netip.Addr) error {
	objects, err := kube.Manifests(struct {
		Service string
		Address netip.Addr
		Port    int
	}{serviceName, address, cluster.MetricsAPIPort}, endpoint)
	if err != nil {
		return err
	}
	// The second write comes soon, in case one of the last leader's was still on its way.
	fresh := watch.Backoff(time.Second, time.Minute)
	for pauses := fresh; ; {
		if err := client.Apply(ctx, objects[0]); err != nil {
			slog.Debug("cannot become the endpoint of the metrics API", "error", err)
			pauses = fresh
		}
		if !watch.Wait(ctx, pauses.Step()) {
			return nil
		}
	}
}
