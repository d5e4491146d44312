package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// Every certificate starts in 1970, so that a machine without a clock accepts it.
var (
	beginningOfTime = time.Unix(0, 0).UTC()
	endOfTime       = time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)
)

// KeyPair is a certificate and its private key, both PEM.
type KeyPair struct {
	Cert []byte `json:"cert"`
	Key  []byte `json:"key"`
}

// Authority is a CA that can sign.
type Authority KeyPair

// Leaf describes a certificate to issue.
type Leaf struct {
	CommonName string
	Groups     []string
	// Hosts makes it a server's certificate, for these names and addresses. Without any it is a client's.
	Hosts    []string
	Lifetime time.Duration
	// Holder and Serial are what a cluster.Cutoff goes by. Without a Holder it cannot be told from others of its name.
	Holder string
	Serial int64
}

// HeldBy returns the leaf as one that can be revoked.
func (l Leaf) HeldBy(holder string, serial int64) Leaf {
	l.Holder, l.Serial = holder, serial
	return l
}

// IsVoid reports whether a certificate from a leader was revoked. Kubernetes' programs read it alike, in image/upstream.
func IsVoid(certPEM []byte, revoked cluster.Revocations) bool {
	if len(revoked.Holders) == 0 {
		return false
	}
	cert, err := ParseCertificate(certPEM)
	if err != nil {
		return true
	}
	serial, _ := strconv.ParseInt(cert.Subject.SerialNumber, 10, 64) // None is the earliest.
	return revoked.Voids(append(cert.Subject.OrganizationalUnit, cert.Subject.CommonName)[0], serial)
}

// NewAuthority makes a random CA that never expires.
func NewAuthority(name string) (Authority, error) {
	key, encoded, err := newKey()
	if err != nil {
		return Authority{}, err
	}
	template := caTemplate(name)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return Authority{Cert: certificatePEM(der), Key: encoded}, err
}

// Issue makes a key and a certificate for it.
func (a Authority) Issue(now time.Time, leaf Leaf) (KeyPair, error) {
	key, encoded, err := newKey()
	if err != nil {
		return KeyPair{}, err
	}
	cert, err := a.Sign(now, leaf, key.Public())
	return KeyPair{Cert: cert, Key: encoded}, err
}

// Sign certifies a key that stays with its owner.
func (a Authority) Sign(now time.Time, leaf Leaf, key crypto.PublicKey) ([]byte, error) {
	signer, err := tls.X509KeyPair(a.Cert, a.Key)
	if err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf.template(now), signer.Leaf, key, signer.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %s: %w", leaf.CommonName, err)
	}
	return certificatePEM(der), nil
}

// Renew returns the pair that is held if it is still right, and else a new one.
func (a Authority) Renew(now time.Time, leaf Leaf, held KeyPair) (KeyPair, error) {
	if _, err := tls.X509KeyPair(held.Cert, held.Key); err == nil && leaf.Fits(now, held.Cert, a.Cert) {
		return held, nil
	}
	return a.Issue(now, leaf)
}

// Fits reports whether a certificate is the one described, is from the CA, and
// is in the first half of its life. One that outlasts its lifetime was made by
// a clock that was ahead, and does not fit either.
func (l Leaf) Fits(now time.Time, certPEM, caPEM []byte) bool {
	cert, certErr := ParseCertificate(certPEM)
	ca, caErr := ParseCertificate(caPEM)
	if certErr != nil || caErr != nil || !signedBy(cert, ca.Raw, func() bool { return cert.CheckSignatureFrom(ca) == nil }) {
		return false
	}
	want := l.template(now)
	left := cert.NotAfter.Sub(now)
	return left > l.Lifetime/2 && left < l.Lifetime+l.Lifetime/10 &&
		cert.Subject.CommonName == l.CommonName &&
		slices.Equal(slices.Sorted(slices.Values(cert.Subject.Organization)), slices.Sorted(slices.Values(l.Groups))) &&
		slices.Equal(cert.DNSNames, want.DNSNames) &&
		slices.EqualFunc(cert.IPAddresses, want.IPAddresses, net.IP.Equal)
}

func (l Leaf) template(now time.Time) *x509.Certificate {
	cert := &x509.Certificate{
		Subject:               pkix.Name{CommonName: l.CommonName, Organization: l.Groups},
		NotBefore:             beginningOfTime,
		NotAfter:              now.Add(l.Lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	if l.Holder != "" {
		cert.Subject.OrganizationalUnit, cert.Subject.SerialNumber = []string{l.Holder}, strconv.FormatInt(l.Serial, 10)
	}
	for _, host := range l.Hosts {
		cert.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		if address, err := netip.ParseAddr(host); err == nil {
			cert.IPAddresses = append(cert.IPAddresses, address.AsSlice())
		} else {
			cert.DNSNames = append(cert.DNSNames, host)
		}
	}
	return cert
}

// ParseCertificate reads the first certificate of a PEM text.
func ParseCertificate(encoded []byte) (*x509.Certificate, error) {
	block, _ := pem.Decode(encoded)
	if block == nil {
		return nil, errors.New("not a PEM certificate")
	}
	return x509.ParseCertificate(block.Bytes)
}

// NewKey returns a new private key as PEM, and its public half as PKIX DER.
func NewKey() (private, public []byte, err error) {
	key, private, err := newKey()
	if err != nil {
		return nil, nil, err
	}
	public, err = x509.MarshalPKIXPublicKey(key.Public())
	return private, public, err
}

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := encodeKey(key)
	return key, encoded, err
}

// encodeKey uses SEC 1, the one form in which Kubernetes also finds the public half.
func encodeKey(key *ecdsa.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalECPrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), err
}

func caTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             beginningOfTime,
		NotAfter:              endOfTime,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func keyPEM(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
