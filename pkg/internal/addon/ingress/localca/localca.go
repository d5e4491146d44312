// Package localca is the cluster's authority for names under .local. It does no I/O.
package localca

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

const (
	day = 24 * time.Hour
	// Period is how often certificates are replaced. Each outlasts that by grace, for a control plane that is down.
	Period, grace = 30 * day, 90 * day
	// rootYears spares users a visit to each device.
	rootYears = 30
)

// New makes a root that can vouch for nothing but servers under .local.
func New(clusterName string, now time.Time) (routes.KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return routes.KeyPair{}, err
	}
	root := &x509.Certificate{
		// Two roots with one name confuse browsers.
		Subject:   pkix.Name{Organization: []string{"nodeinit"}, CommonName: fmt.Sprintf("%.40s .local %s", clusterName, rand.Text()[:6])},
		NotBefore: now.Add(-Period - 2*day), NotAfter: now.AddDate(rootYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		// A kind of name that has no constraint would be free.
		PermittedDNSDomainsCritical: true, PermittedDNSDomains: []string{"local"}, ExcludedDNSDomains: []string{cluster.Domain},
		PermittedEmailAddresses: []string{".local"}, PermittedURIDomains: []string{".local"},
		ExcludedIPRanges: []*net.IPNet{{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, {IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)}},
	}
	der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	if err != nil {
		return routes.KeyPair{}, err
	}
	return encode(der, key)
}

func encode(der []byte, key *ecdsa.PrivateKey) (routes.KeyPair, error) {
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return routes.KeyPair{
		Chain: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), Key: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}, err
}

// Authority is a root with its key.
type Authority struct {
	Root string
	root *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Open takes what New has made.
func Open(pair routes.KeyPair) (*Authority, error) {
	parsed, err := tls.X509KeyPair([]byte(pair.Chain), []byte(pair.Key))
	if err != nil {
		return nil, err
	}
	key, ok := parsed.PrivateKey.(*ecdsa.PrivateKey)
	if !ok || !parsed.Leaf.IsCA {
		return nil, errors.New("it is not an authority with an ECDSA key")
	}
	return &Authority{pair.Chain, parsed.Leaf, key}, nil
}

// Issue returns the same for a host throughout a period, on every leader. So nothing is stored, and a browser's exception lasts.
func (a *Authority) Issue(host string, now time.Time) (routes.KeyPair, error) {
	from := now.Truncate(Period)
	secret, err := a.key.Bytes()
	if err != nil {
		return routes.KeyPair{}, err
	}
	drawn, err := hkdf.Key(sha256.New, secret, nil, fmt.Sprint("nodeinit local certificate ", host, " ", from.Unix()), 48)
	if err != nil {
		return routes.KeyPair{}, err
	}
	drawn[0] &= 0x7f // That keeps it below the curve's order.
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), drawn[:32])
	if err != nil {
		return routes.KeyPair{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		SerialNumber: new(big.Int).SetBytes(drawn[32:]), Subject: pkix.Name{Organization: []string{"nodeinit"}}, DNSNames: []string{host},
		NotBefore: from.Add(-2 * day), NotAfter: from.Add(Period + grace),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}, a.root, key.Public(), repeatable{a.key})
	if err != nil {
		return routes.KeyPair{}, err
	}
	return encode(der, key)
}

// repeatable signs by RFC 6979.
type repeatable struct{ *ecdsa.PrivateKey }

// Sign takes no randomness.
func (r repeatable) Sign(_ io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	return r.PrivateKey.Sign(nil, digest, options)
}
