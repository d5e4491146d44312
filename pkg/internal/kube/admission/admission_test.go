package admission

import (
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyTheAPIServerMayCall(t *testing.T) {
	frontProxy, err := pki.NewAuthority("front proxy")
	must(t, err)
	other, err := pki.NewAuthority("front proxy")
	must(t, err)
	issue := func(ca pki.Authority, name string) pki.KeyPair {
		pair, err := ca.Issue(time.Now(), pki.Client(name))
		must(t, err)
		return pair
	}
	serving, err := configureTLS(component.AddonsConfig{Serving: issue(other, "webhook"), FrontProxyCA: frontProxy.Cert})
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	for name, pair := range map[string]pki.KeyPair{
		"the API server": issue(frontProxy, component.WebhookCaller), "nobody": {}, "another user": issue(frontProxy, "metrics"), "another CA's": issue(other, component.WebhookCaller),
	} {
		cert, _ := tls.X509KeyPair(pair.Cert, pair.Key)
		go func() {
			config := &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }}
			if client, err := tls.Dial("tcp", listener.Addr().String(), config); err == nil {
				_, _ = client.Read(make([]byte, 1))
				_ = client.Close()
			}
		}()
		far, err := listener.Accept()
		must(t, err)
		if err := tls.Server(far, serving).HandshakeContext(t.Context()); (err == nil) != (name == "the API server") {
			t.Errorf("%s: got %v", name, err)
		}
		_ = far.Close()
	}
}
