package charts

import (
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
	"github.com/nodeinit/nodeinit/test/certtest"
	"github.com/nodeinit/nodeinit/test/charttest"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func realHelm(t *testing.T) helm {
	t.Helper()
	program := os.Getenv("NODEINIT_HELM")
	if program == "" {
		install := exec.CommandContext(t.Context(), "../../../../scripts/tool.sh", "helm")
		install.Stderr = t.Output()
		path, err := install.Output()
		must(t, err)
		program = strings.TrimSpace(string(path))
	}
	return helm{program: program, runDir: t.TempDir(), cacheDir: t.TempDir()}
}

// expectFetch fetches a chart. An error must hold the text that is wanted, and a chart must be that.
func expectFetch(t *testing.T, h helm, c config.Config, chart config.Chart, want string) {
	t.Helper()
	j, err := h.begin(t.Context(), c, chart, nil)
	must(t, err)
	defer j.end()
	path, err := j.fetch(t.Context())
	if err != nil {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v", chart, err)
		}
	} else if got, _ := os.ReadFile(path); !bytes.Equal(got, []byte(want)) {
		t.Errorf("%+v gives %s", chart, path)
	}
}

func TestAChartComesFromARepositoryByTheSeedsProxyLoginAndCA(t *testing.T) {
	const host = "charts.example.net"
	packed := func(version string) string { return string(charttest.Pack(t, "shop", version, "")) }
	files := map[string]string{"/a/index.yaml": string(charttest.Index("shop", "1.9.0", "1.10.0")), "/a/shop-1.9.0.tgz": packed("1.9.0"), "/a/shop-1.10.0.tgz": packed("1.10.0")}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if username, password, _ := r.BasicAuth(); username != "me" || password != `a "b' \c` {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write([]byte(files[r.URL.Path]))
	}))
	ca, certFile, keyFile := certtest.Write(t, t.TempDir(), host)
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	must(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	defer server.Close()

	// Only the seed's proxy knows the way to the host.
	transport := outbound.Transport(nil, outbound.Proxy{})
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != host+":443" {
			return nil, outbound.ErrForbiddenAddress
		}
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	proxy, err := outbound.StartRelay(t.Context(), transport)
	must(t, err)
	with := func(r config.Registry) config.Config {
		return config.Config{Proxy: config.Proxy{URL: config.Secret(proxy.URL)}, Registries: map[string]config.Registry{host: r}}
	}
	at := func(repository, version string) config.Chart {
		return config.Chart{Name: "a", Chart: "shop", Repository: repository, Version: version}
	}
	h, right := realHelm(t), with(config.Registry{CA: ca, Username: "me", Password: `a "b' \c`})
	expectFetch(t, h, right, at("https://"+host+"/a", ""), packed("1.10.0"))
	expectFetch(t, h, right, at("https://"+host+"/a", "1.9.0"), packed("1.9.0"))
	expectFetch(t, h, right, at("https://"+host+"/a", "2.0.0"), "2.0.0")
	expectFetch(t, h, right, at("https://other.example.net", ""), "answers 502 Bad Gateway for other.example.net:443")
	expectFetch(t, h, with(config.Registry{CA: ca}), at("https://"+host+"/a", ""), "401 Unauthorized")
	expectFetch(t, h, with(config.Registry{}), at("https://"+host+"/a", ""), "unknown authority")
	if left, _ := filepath.Glob(h.runDir + "/*"); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestAChartComesFromARegistry(t *testing.T) {
	server := registrytest.Start(t, nil)
	older, newer := charttest.Pack(t, "shop", "1.9.0", ""), charttest.Pack(t, "shop", "1.10.0", "")
	must(t, server.Push(t.Context(), "a/shop:1.9.0", charttest.Artifact(t, older)))
	must(t, server.Push(t.Context(), "a/shop:1.10.0", charttest.Artifact(t, newer)))
	digest, err := charttest.Artifact(t, older).Digest()
	must(t, err)
	with := func(password string) config.Config {
		return config.Config{Registries: map[string]config.Registry{server.Host: {CA: server.CA, Username: server.Username, Password: config.Secret(password)}}}
	}
	h, reference := realHelm(t), "oci://"+server.Host+"/a/shop"
	expectFetch(t, h, with(server.Password), config.Chart{Chart: reference}, string(newer))
	expectFetch(t, h, with(server.Password), config.Chart{Chart: reference, Version: "1.9.0"}, string(older))
	expectFetch(t, h, with(server.Password), config.Chart{Chart: reference + "@" + digest.String()}, string(older))
	expectFetch(t, h, with("wrong"), config.Chart{Chart: reference}, "401")
}

func TestALoginGoesInTheClearOnlyWithPlainHTTP(t *testing.T) {
	for _, plain := range []bool{false, true} {
		j := job{chart: config.Chart{Repository: "http://nas.lan"}, server: config.Registry{Username: "me", Password: "hunter2", PlainHTTP: plain}}
		if sent := bytes.Contains(j.files(nil)["repositories.json"], []byte("hunter2")); sent != plain {
			t.Errorf("with plainHTTP %t, it is sent: %t", plain, sent)
		}
	}
}

func TestNoFailureRepeatsAValue(t *testing.T) {
	template := `{{ fail (printf "cannot use %s, %q or %s" .Values.db.url .Values.motto (b64enc .Values.db.url)) }}`
	chart := config.Chart{Chart: "shop.tgz", Archive: config.Secret(charttest.Pack(t, "shop", "1.0.0", template)), Values: `{"db":{"url":"hunter2"},"motto":"a \"hunter\""}`}
	j, err := realHelm(t).begin(t.Context(), config.Config{}, chart, nil)
	must(t, err)
	defer j.end()
	archive, err := j.fetch(t.Context())
	must(t, err)
	if err := j.run(t.Context(), "template", "--values=values.json", archive); err == nil || !strings.Contains(err.Error(), `cannot use [redacted], "[redacted]" or [redacted]`) {
		t.Errorf("the failure is %v", err)
	}
}
