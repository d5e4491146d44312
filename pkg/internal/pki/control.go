package pki

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"net"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// ErrForeignPeer means that the other side has another token or cluster name.
var ErrForeignPeer = errors.New("its certificate is from another token or cluster name")

// Peer is who stands at the other end of a management connection.
type Peer struct {
	ID cluster.NodeID
	// Full is true for a holder of the full token.
	Full bool
	// Token is the newest that it has proven.
	Token TokenID
}

// Identify tells who presented a certificate. It looks at signatures and never
// at the clock, so that a node with any time can get new Kubernetes certificates.
func (k *Keyring) Identify(connection tls.ConnectionState) (Peer, error) {
	id, err := IDOf(connection)
	if err != nil {
		return Peer{}, err
	}
	// During a rotation a peer shows one certificate for each token. The handshake has proven only the first one's key.
	shown := connection.PeerCertificates[:min(len(connection.PeerCertificates), 2)]
	signer := func(key ed25519.PublicKey) bool {
		return slices.ContainsFunc(shown, func(leaf *x509.Certificate) bool {
			return bytes.Equal(leaf.RawSubjectPublicKeyInfo, shown[0].RawSubjectPublicKeyInfo) &&
				signedBy(leaf, key, func() bool { return ed25519.Verify(key, leaf.RawTBSCertificate, leaf.Signature) })
		})
	}
	for _, g := range slices.Backward(k.ring.Load().accepted()) {
		if full := signer(g.controlPub); full || signer(publicOf(g.workerKey)) {
			return Peer{ID: id, Full: full, Token: g.id}, nil
		}
	}
	return Peer{}, ErrForeignPeer
}

// IDOf returns the ID of the key that a peer has proven, whatever its token.
func IDOf(connection tls.ConnectionState) (cluster.NodeID, error) {
	if len(connection.PeerCertificates) == 0 {
		return "", errors.New("no certificate")
	}
	key, ours := connection.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	if !ours {
		return "", ErrForeignPeer
	}
	return cluster.IDOf(key), nil
}

// ManagementTLS returns mutual TLS for both ends of the management API, with certificates
// of the tokens that count now. The key is the node's own, or any new one for an operator.
func (k *Keyring) ManagementTLS(key ed25519.PrivateKey) (*tls.Config, error) {
	own := tls.Certificate{PrivateKey: key}
	for _, g := range k.ring.Load().accepted() {
		signer, signerName := g.workerKey, "nodeinit worker CA"
		if g.isFull() {
			signer, signerName = g.controlKey, controlCAName
		}
		leaf, err := timelessLeaf(signerName, signer, key, nil)
		if err != nil {
			return nil, err
		}
		own.Certificate = append(own.Certificate, leaf)
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{own},
		ClientAuth:   tls.RequireAnyClientCert,
		// Addresses change and prove nothing; VerifyConnection checks the signature instead.
		InsecureSkipVerify: true,
		VerifyConnection: func(connection tls.ConnectionState) error {
			_, err := k.Identify(connection)
			return err
		},
	}, nil
}

// EtcdLocalName is in every member's certificate, for clients that dial by address.
const EtcdLocalName = "etcd.nodeinit.internal"

// EtcdCredentials returns the control CA, and a certificate with which the node
// serves etcd under its peer name and is a client of any member. Equal input
// gives equal bytes, so a restarted daemon has no reason to restart etcd.
//
// During a rotation the certificate is of the new CA, for which the old one vouches. So
// the member gets on both with one that has yet to hear of the new and with one that has dropped the old.
func (k *Keyring) EtcdCredentials(key ed25519.PrivateKey, peerName string) (ca []byte, own KeyPair, err error) {
	trusted := k.ring.Load().trusted()
	last := trusted[len(trusted)-1]
	if !last.isFull() {
		return nil, own, ErrWorkerToken
	}
	leaf, err := timelessLeaf(controlCAName, last.controlKey, key, []string{peerName, EtcdLocalName})
	own.Cert = certificatePEM(leaf)
	certify := func(g, by generation) []byte {
		root := caTemplate(controlCAName)
		root.SerialNumber = big.NewInt(1)
		der, failure := x509.CreateCertificate(rand.Reader, root, root, g.controlPub, by.controlKey)
		err = errors.Join(err, failure)
		return certificatePEM(der)
	}
	for _, g := range trusted {
		if ca = append(ca, certify(g, g)...); g.id != last.id {
			own.Cert = append(own.Cert, certify(last, g)...)
		}
	}
	if err == nil {
		own.Key, err = keyPEM(key)
	}
	return ca, own, err
}

const controlCAName = "nodeinit control CA"

func timelessLeaf(signerName string, signer, key ed25519.PrivateKey, names []string) ([]byte, error) {
	id := cluster.IDOf(publicOf(key))
	serial, _ := new(big.Int).SetString(string(id), 16)
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		SerialNumber: serial,
		Subject:      pkix.Name{CommonName: string(id)},
		NotBefore:    beginningOfTime,
		NotAfter:     endOfTime,
		KeyUsage:     x509.KeyUsageDigitalSignature,
		ExtKeyUsage:  []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:     names,
		IPAddresses:  []net.IP{net.IPv4(127, 0, 0, 1)},
	}, caTemplate(signerName), publicOf(key), signer)
	if err != nil {
		return nil, fmt.Errorf("sign this node's certificate: %w", err)
	}
	return leaf, nil
}
