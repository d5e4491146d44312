// Package admission serves the add-ons' webhooks to the API server on the same machine, so that they need no pod and no Service.
package admission

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/limit"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
)

const (
	// OptOutLabel with the value OptOut keeps a pod, a DaemonSet or a whole namespace from being placed by platform.
	OptOutLabel = "nodeinit.internal/platform-affinity"
	// OptOut is not "off", which YAML would make a boolean.
	OptOut = "disabled"
)

var address = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), cluster.WebhookPort)

// ClientConfig returns the value of that key in a webhook's registration.
func ClientConfig(config component.AddonsConfig, path string) string {
	return fmt.Sprintf(`{url: "https://%s%s", caBundle: %q}`, address, path, base64.StdEncoding.EncodeToString(config.ServingCA))
}

// Webhook answers one review. After an error, the API server follows the registration's failure policy.
type Webhook func(context.Context, *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error)

func (admit Webhook) ServeHTTP(out http.ResponseWriter, in *http.Request) {
	var message admissionv1.AdmissionReview
	err := json.NewDecoder(in.Body).Decode(&message)
	if err == nil && message.Request == nil {
		err = errors.New("the review has no request")
	}
	if err == nil {
		message.Response, err = admit(in.Context(), message.Request)
	}
	if err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	message.Response.UID, message.Request = message.Request.UID, nil
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(message) // It fails only if the caller has gone.
}

// Serve answers until ctx ends.
func Serve(ctx context.Context, config component.AddonsConfig, webhooks http.Handler) error {
	serving, err := configureTLS(config)
	if err != nil {
		return fmt.Errorf("read the webhooks' certificate: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return fmt.Errorf("serve the webhooks: %w", err)
	}
	return limit.Webhook.Serve(ctx, listener, serving, webhooks)
}

// configureTLS admits only the API server, since an answer tells what a namespace's pull secrets can reach.
func configureTLS(config component.AddonsConfig) (*tls.Config, error) {
	cert, err := tls.X509KeyPair(config.Serving.Cert, config.Serving.Key)
	callers := x509.NewCertPool()
	callers.AppendCertsFromPEM(config.FrontProxyCA)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{cert}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: callers,
		VerifyConnection: func(connection tls.ConnectionState) error {
			if connection.PeerCertificates[0].Subject.CommonName != component.WebhookCaller {
				return errors.New("the caller is no API server")
			}
			return nil
		},
	}, err
}
