//go:build e2e && linux

// Package scenarios tests people, revocation and rotation in a lab. It lives here because it speaks the nodes' own protocols, with keys that should no longer work.
package scenarios

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery/beacon"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/pkg/seed"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// credential is a certificate, a bearer token or a gossip key.
type credential struct {
	name   string
	cert   *tls.Certificate
	bearer string
	gossip []byte
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// stored reads one of a node's own files.
func stored[T any](c *labtest.Cluster, machine, path string) T {
	return must(state.Decode[T](1, []byte(c.Exec(machine, "cat", "/var/lib/nodeinit/"+path))))
}

func keyringOf(c *labtest.Cluster) *pki.Keyring {
	config := must(c.Lab.Config())
	return must(pki.NewKeyring(config.Cluster, string(config.Token)))
}

func workerKeyringOf(c *labtest.Cluster) *pki.Keyring {
	keys := keyringOf(c)
	return must(pki.NewKeyring(keys.Cluster(), keys.WorkerToken()))
}

func management(name string, keys *pki.Keyring, key ed25519.PrivateKey) credential {
	return credential{name: name, cert: &must(keys.ManagementTLS(key)).Certificates[0]}
}

func fromKubeconfig(name, text string) credential {
	config := must(clientcmd.RESTConfigFromKubeConfig([]byte(text)))
	return credential{name: name, cert: new(must(tls.X509KeyPair(config.CertData, config.KeyData)))}
}

// onDiskOf returns what the holder of a machine's disk has, besides a token.
func onDiskOf(c *labtest.Cluster, machine string, keys *pki.Keyring) []credential {
	held := stored[struct {
		Key   []byte
		Grant wire.Grant
	}](c, machine, "node/credentials.json")
	return []credential{
		management("the key of "+machine, keys, stored[datadir.Identity](c, machine, "node/identity.json").Key),
		{name: "the kubelet of " + machine, cert: new(must(tls.X509KeyPair(held.Grant.KubeletClient, held.Key)))},
		{name: "the proxy of " + machine, cert: new(must(tls.X509KeyPair(held.Grant.KubeProxy, held.Key)))},
	}
}

// everyCredential returns one of each kind that works now.
func everyCredential(c *labtest.Cluster, voter string) []credential {
	keys := keyringOf(c)
	_, key, _ := ed25519.GenerateKey(nil)
	_, etcd, err := keys.EtcdCredentials(key, pki.EtcdLocalName)
	unitFile := func(path string) []byte { return []byte(c.Exec(voter, "cat", "/run/nodeinit/"+path)) }
	return append(onDiskOf(c, voter, keys),
		management("the token", keys, key),
		management("the worker token", workerKeyringOf(c), key),
		credential{name: "the token's key for etcd", cert: new(must(tls.X509KeyPair(must(etcd.Cert, err), etcd.Key)))},
		credential{name: "the gossip key", gossip: keys.GossipKeys()[0]},
		fromKubeconfig("the kubeconfig", c.Nodeinit("kubeconfig")),
		fromKubeconfig("a person's kubeconfig", c.Nodeinit("kubeconfig", "--user", "kim", "--role", "admin")),
		fromKubeconfig("the add-ons' kubeconfig", string(unitFile("nodeinit-addons/kubeconfig"))),
		credential{name: "the front proxy", cert: new(must(tls.X509KeyPair(unitFile("kube-apiserver/front-proxy.crt"), unitFile("kube-apiserver/front-proxy.key"))))},
		credential{name: "a service account's token", bearer: c.Kubectl("create", "token", "default", "--duration=2h")},
	)
}

// doors has each port that knows its callers, with something that only a known caller is answered on.
var doors = []string{
	"https://:9743/v1/status", "https://:9743/v1/tokens", "h2://:2379", "https://:2380/members", "https://:6443/api", "https://:10250/pods",
	"https://:10257/metrics", "https://:10259/metrics", "https://:9749/apis/metrics.k8s.io/v1beta1", "http://:10249/metrics", "http://:2381/metrics",
}

// opened returns each "credential: port" that some machine takes.
func opened(c *labtest.Cluster, credentials []credential, machines ...string) []string {
	var (
		mu     sync.Mutex
		open   = map[string]bool{}
		trying errgroup.Group
	)
	trying.SetLimit(4)
	for _, machine := range machines {
		address := c.Machine(machine).Address.String()
		for _, with := range credentials {
			for _, door := range append(doors, "udp://:9744", "tcp://:9745") {
				u := must(url.Parse(strings.Replace(door, "//", "//"+address, 1)))
				trying.Go(func() error {
					if with.opens(c, u) {
						mu.Lock()
						defer mu.Unlock()
						open[with.name+": "+u.Port()] = true
					}
					return nil
				})
			}
		}
	}
	_ = trying.Wait()
	return slices.Sorted(maps.Keys(open))
}

func (with credential) opens(c *labtest.Cluster, u *url.URL) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	if gossips := u.Scheme == "udp" || u.Scheme == "tcp"; gossips || with.gossip != nil {
		return gossips && with.gossip != nil && isHeard(ctx, c, u, with.gossip)
	}
	// It takes any server, so that a refusal is the server's own.
	config := &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return cmp.Or(with.cert, new(tls.Certificate)), nil
	}}
	if u.Scheme == "h2" {
		conn, err := c.Lab.DialContext(ctx, "tcp", u.Host)
		if err != nil {
			return false
		}
		defer conn.Close()
		config.NextProtos = []string{"h2"}
		_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
		_, err = tls.Client(conn, config).Read(make([]byte, 1))
		return err == nil
	}
	request := must(http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil))
	if u.Path == wire.RouteTokens {
		config.ServerName = wire.CatchUpName
		request = must(http.NewRequestWithContext(ctx, http.MethodPost, u.String(), bytes.NewReader(kube.Encode(wire.TokenRequest{Signer: firstToken(c)}))))
	}
	if with.bearer != "" {
		request.Header.Set("Authorization", "Bearer "+with.bearer)
	}
	request.Header.Set("X-Remote-User", "somebody")
	response, err := (&http.Transport{DialContext: c.Lab.DialContext, TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	if u.Port() == "9743" {
		return response.StatusCode == http.StatusOK && !bytes.Contains(body, []byte(`"removed":true`))
	}
	// To be forbidden is to have been known.
	return response.StatusCode == http.StatusOK || response.StatusCode == http.StatusForbidden && !bytes.Contains(body, []byte("system:anonymous"))
}

func firstToken(c *labtest.Cluster) pki.TokenID {
	config := must(c.Lab.Config())
	history := must(seed.ReadHistory(c.Lab.SeedDir(), config))
	return must(pki.NewKeyring(config.Cluster, append(history.Former, string(config.Token))[0])).Signer()
}

// isHeard asks for a beacon, or joins gossip.
func isHeard(ctx context.Context, c *labtest.Cluster, u *url.URL, key []byte) bool {
	name := must(c.Lab.Config()).Cluster
	if u.Scheme == "udp" {
		codec, conn := must(beacon.NewCodec(name, key)), must(c.Lab.DialContext(ctx, "udp", u.Host))
		defer conn.Close()
		answer := make([]byte, beacon.MaxSize)
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		_, _ = conn.Write(must(codec.Encode(beacon.Beacon{Kind: beacon.Query})))
		n, _ := conn.Read(answer)
		_, err := codec.Decode(answer[:n])
		return err == nil
	}
	config := memberlist.DefaultLANConfig()
	config.Name, config.LogOutput, config.SecretKey = rand.Text(), io.Discard, must(hkdf.Key(sha256.New, key, nil, "nodeinit gossip v1 "+name, 32))
	config.Transport = overLab{new(memberlist.MockNetwork).NewTransport(config.Name), c}
	list := must(memberlist.Create(config))
	defer func() { _ = list.Shutdown() }()
	joined, _ := list.Join([]string{u.Host})
	return joined > 0
}

// overLab has streams, and sends no packet.
type overLab struct {
	memberlist.Transport
	c *labtest.Cluster
}

// FinalAdvertiseAddr names the client, where the nodes then find nobody.
func (overLab) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return net.ParseIP(lab.ClientAddress), cluster.GossipPort, nil
}

func (o overLab) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return o.c.Lab.DialContext(ctx, "tcp", address)
}

// expectAllWork shows that the probes can succeed: each credential opens a port, and each port is opened.
func expectAllWork(t *testing.T, c *labtest.Cluster, credentials []credential, machines ...string) {
	t.Helper()
	c.Eventually("every credential and every port is of use", func() error {
		open := strings.Join(opened(c, credentials, machines...), "\n")
		var errs []error
		for _, with := range credentials {
			errs = append(errs, labtest.Holds(open, with.name+": "))
		}
		for _, port := range strings.Fields("2379 2380 2381 6443 9743 9744 9745 9749 10249 10250 10257 10259") {
			errs = append(errs, labtest.Holds(open, ": "+port))
		}
		return cmp.Or(errs...)
	})
}

func expectAllRefused(t *testing.T, c *labtest.Cluster, credentials []credential, machines ...string) {
	t.Helper()
	labtest.Equal(t, "what the old credentials open", strings.Join(opened(c, credentials, machines...), ", "), "")
}
