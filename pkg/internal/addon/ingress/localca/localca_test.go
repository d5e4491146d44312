package localca

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"testing"
	"time"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func authority(t *testing.T) *Authority {
	pair, err := New("home", now)
	if err != nil {
		t.Fatal(err)
	}
	a, err := Open(pair)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func (a *Authority) verify(leaf *x509.Certificate, name string, at time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(a.Root))
	_, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: at})
	return err
}

func TestTheRootVouchesOnlyForLocalNames(t *testing.T) {
	a := authority(t)
	for host, valid := range map[string]bool{"photos.local": true, "a.b.local": true, "bank.example": false, "notlocal": false, "kubernetes.default.svc.cluster.local": false, "192.0.2.1": false, "2001:db8::1": false} {
		// A thief with the key makes what they like.
		template := &x509.Certificate{DNSNames: []string{host}, NotAfter: now.Add(day)}
		if address := net.ParseIP(host); address != nil {
			template.DNSNames, template.IPAddresses = nil, []net.IP{address}
		}
		der, err := x509.CreateCertificate(rand.Reader, template, a.root, a.key.Public(), a.key)
		if err != nil {
			t.Fatal(err)
		}
		leaf, _ := x509.ParseCertificate(der)
		if err := a.verify(leaf, host, now); (err == nil) != valid {
			t.Errorf("%s: %v", host, err)
		}
	}
}

func TestACertificateIsTheSameForAPeriodAndOutlastsIt(t *testing.T) {
	a, start := authority(t), now.Truncate(Period)
	first, _ := a.Issue("photos.local", start)
	last, _ := a.Issue("photos.local", start.Add(Period-time.Second))
	next, _ := a.Issue("photos.local", start.Add(Period))
	other, _ := a.Issue("other.local", start)
	if first != last || first.Key == next.Key || first.Key == other.Key {
		t.Error("a key is not that of one host and one period")
	}
	parsed, err := tls.X509KeyPair([]byte(first.Chain), []byte(first.Key))
	if err != nil {
		t.Fatal(err)
	}
	for _, at := range []time.Time{start.Add(-day), start.Add(Period + grace)} {
		if err := a.verify(parsed.Leaf, "photos.local", at); err != nil {
			t.Error(err)
		}
	}
}

func TestWhenARootMayBeStolen(t *testing.T) {
	seen := Stamp{Token: "b", AfterTheft: "a", Restored: 1}
	for current, want := range map[Stamp]bool{
		seen: false, {"rotated", "a", 1}: false, {"b", "a", 2}: false,
		{"c", "c", 1}: true, {"rotated", "a", 2}: true,
	} {
		if seen.MayBeStolen(current) != want {
			t.Errorf("%+v: want %t", current, want)
		}
	}
}
