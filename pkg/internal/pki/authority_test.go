package pki

import (
	"bytes"
	"crypto/x509"
	"net/netip"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

const day = 24 * time.Hour

var (
	today    = time.Date(2030, time.March, 1, 0, 0, 0, 0, time.UTC)
	address  = netip.MustParseAddr("192.0.2.1")
	settings = cluster.Settings{
		VIP:         netip.MustParseAddr("192.0.2.100"),
		APINames:    []string{"k.example", "198.51.100.1"},
		ServiceCIDR: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")},
	}
)

func verify(cert, ca []byte, options x509.VerifyOptions) error {
	options.Roots = x509.NewCertPool()
	options.Roots.AppendCertsFromPEM(ca)
	_, err := must(ParseCertificate(cert)).Verify(options)
	return err
}

func TestRenewalFollowsTheClock(t *testing.T) {
	ca, leaf := must(NewAuthority("test")), KubeletServer("a", address)
	for name, test := range map[string]struct {
		issued, now time.Time
		renewed     bool
	}{
		"before half-life":           {today, today.Add(182 * day), false},
		"after half-life":            {today, today.Add(183 * day), true},
		"a small step back":          {today, today.Add(-time.Hour), false},
		"400 days off":               {today, today.Add(400 * day), true},
		"woke in 1970":               {today, time.Unix(5, 0), true},
		"1970, then corrected":       {time.Unix(5, 0), today, true},
		"ten years ahead, corrected": {today.Add(10 * year), today, true},
	} {
		held := must(ca.Issue(test.issued, leaf))
		got := must(ca.Renew(test.now, leaf, held))
		if renewed := !bytes.Equal(got.Cert, held.Cert); renewed != test.renewed {
			t.Errorf("%s: renewed %t", name, renewed)
		}
		if err := verify(got.Cert, ca.Cert, x509.VerifyOptions{CurrentTime: test.now}); err != nil || !leaf.Fits(test.now, got.Cert, ca.Cert) {
			t.Errorf("%s: the result is invalid or would be renewed again: %v", name, err)
		}
	}
}

func TestACertificateForSomethingElseDoesNotFit(t *testing.T) {
	ca, leaf := must(NewAuthority("test")), KubeletServer("a", address)
	for name, held := range map[string]KeyPair{
		"none":            {},
		"another address": must(ca.Issue(today, KubeletServer("a", address.Next()))),
		"another name":    must(ca.Issue(today, KubeletServer("b", address))),
		"another CA":      must(must(NewAuthority("test")).Issue(today, leaf)),
	} {
		if leaf.Fits(today, held.Cert, ca.Cert) {
			t.Errorf("%s fits", name)
		}
	}
}

func TestALaptopWithTheTrueTimeConnects(t *testing.T) {
	ca := must(NewAuthority("test"))
	for name, clusterTime := range map[string]time.Time{"400 days behind": today.Add(-400 * day), "ten years ahead": today.Add(10 * year)} {
		server, admin := must(ca.Issue(clusterTime, APIServer(settings, address))), must(ca.Issue(clusterTime, Person("kim", "people", ExternalLifetime)))
		if err := verify(server.Cert, ca.Cert, x509.VerifyOptions{CurrentTime: today}); err != nil {
			t.Errorf("%s: the laptop refuses the server: %v", name, err)
		}
		if err := verify(admin.Cert, ca.Cert, x509.VerifyOptions{CurrentTime: today, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
			t.Errorf("%s: once corrected, the server refuses the laptop: %v", name, err)
		}
	}
}

func TestAPICertificateNames(t *testing.T) {
	ca := must(NewAuthority("test"))
	cert := must(ParseCertificate(must(ca.Issue(today, APIServer(settings, address))).Cert))
	for _, host := range []string{
		"192.0.2.100", "192.0.2.1", "127.0.0.1", "localhost", "10.96.0.1", "k.example", "198.51.100.1",
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	} {
		if err := cert.VerifyHostname(host); err != nil {
			t.Error(err)
		}
	}
}

func TestANodeCannotPassForTheAPIServer(t *testing.T) {
	s := must(NewSecrets())
	for _, pair := range []KeyPair{
		must(s.KubeletCA.Issue(today, KubeletServer("kubernetes", settings.VIP))),
		must(s.ClusterCA.Issue(today, KubeletClient("kubernetes"))),
	} {
		if verify(pair.Cert, s.ClusterCA.Cert, x509.VerifyOptions{CurrentTime: today}) == nil {
			t.Error("a node's certificate serves under the cluster's CA")
		}
	}
}
