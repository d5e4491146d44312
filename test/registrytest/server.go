package registrytest

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	"github.com/nodeinit/nodeinit/test/certtest"
)

// Server is a registry with TLS and a login.
type Server struct {
	// Host is its address and port.
	Host                   string
	CA, Username, Password string
	// Command runs a prepared server in the foreground until it is killed.
	Command []string

	transport http.RoundTripper
}

// Prepare sets up the Distribution registry, for the caller to run at host. Its
// certificate also holds the names, and Push reaches it through dial.
func Prepare(t testing.TB, host string, dial func(ctx context.Context, network, address string) (net.Conn, error), names ...string) *Server {
	t.Helper()
	dir := t.TempDir()
	address, _, err := net.SplitHostPort(host)
	ca, certFile, keyFile := certtest.Write(t, dir, append(names, must(address, err)(t))...)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	write := func(file, content string) string {
		path := filepath.Join(dir, file)
		return must(path, os.WriteFile(path, []byte(content), 0o600))(t)
	}
	// The password shows that text from a seed stays text.
	s := &Server{Host: host, CA: ca, Username: "puller", Password: `a "b' \c$` + rand.Text()}
	logins := write("logins", s.Username+":"+string(must(bcrypt.GenerateFromPassword([]byte(s.Password), bcrypt.MinCost))(t)))
	s.Command = []string{"docker-registry", "serve", write("config.yaml", fmt.Sprintf(
		"{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q, tls: {certificate: %q, key: %q}}, auth: {htpasswd: {realm: test, path: %q}}}",
		filepath.Join(dir, "storage"), host, certFile, keyFile, logins))}
	s.transport = &http.Transport{DialContext: dial, TLSClientConfig: &tls.Config{RootCAs: roots}}
	return s
}

// Start runs a registry in this process, on loopback, until the test ends. Each
// request that has the login goes through intercept, if that is not nil.
func Start(t testing.TB, intercept func(http.ResponseWriter, *http.Request, http.Handler)) *Server {
	t.Helper()
	s := &Server{Username: "puller", Password: rand.Text()}
	quiet := log.New(io.Discard, "", 0)
	store := registry.New(registry.Logger(quiet))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch username, password, _ := r.BasicAuth(); {
		case username != s.Username || password != s.Password:
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case intercept != nil:
			intercept(w, r, store)
		default:
			store.ServeHTTP(w, r)
		}
	}))
	ca, certFile, keyFile := certtest.Write(t, t.TempDir(), "127.0.0.1")
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(certFile, keyFile))(t)}}
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	s.Host, s.CA, s.transport = server.Listener.Addr().String(), ca, server.Client().Transport
	return s
}

// Push stores an image or an index as repository:tag.
func (s *Server) Push(ctx context.Context, tag string, image remote.Taggable) error {
	reference, err := name.NewTag(s.Host + "/" + tag)
	if err != nil {
		return err
	}
	login := &authn.Basic{Username: s.Username, Password: s.Password}
	return remote.Push(reference, image, remote.WithContext(ctx), remote.WithTransport(s.transport), remote.WithAuth(login))
}
