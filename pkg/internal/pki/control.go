package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"net"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// ErrForeignPeer means that the other side has another token or cluster name.
var ErrForeignPeer = errors.New("its certificate is from another token or cluster name")

// Peer is who stands at the other end of a management connection.
type Peer struct {
	ID cluster.NodeID
	// Full is true for a holder of the full token.
	Full bool
}

// Identify tells who presented a certificate. It looks at signatures and never
// at the clock, so that a node with any time can get new Kubernetes certificates.
func (k *Keyring) Identify(connection tls.ConnectionState) (Peer, error) {
	if len(connection.PeerCertificates) == 0 {
		return Peer{}, errors.New("no certificate")
	}
	leaf := connection.PeerCertificates[0]
	signer := func(key ed25519.PublicKey) bool {
		return signedBy(leaf, key, func() bool { return ed25519.Verify(key, leaf.RawTBSCertificate, leaf.Signature) })
	}
	if key, ok := leaf.PublicKey.(ed25519.PublicKey); ok {
		switch {
		case signer(k.controlPub):
			return Peer{ID: cluster.IDOf(key), Full: true}, nil
		case signer(publicOf(k.workerKey)):
			return Peer{ID: cluster.IDOf(key)}, nil
		}
	}
	return Peer{}, ErrForeignPeer
}

// ManagementTLS returns mutual TLS for both ends of the management API. The key
// is the node's own, or any new one for an operator.
func (k *Keyring) ManagementTLS(key ed25519.PrivateKey) (*tls.Config, error) {
	signer, signerName := k.workerKey, "nodeinit worker CA"
	if k.IsFull() {
		signer, signerName = k.controlKey, controlCAName
	}
	leaf, err := timelessLeaf(signerName, signer, key, nil)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: key}},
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
func (k *Keyring) EtcdCredentials(key ed25519.PrivateKey, peerName string) (ca []byte, own KeyPair, err error) {
	if !k.IsFull() {
		return nil, own, ErrWorkerToken
	}
	root := caTemplate(controlCAName)
	root.SerialNumber = big.NewInt(1)
	rootDER, err := x509.CreateCertificate(rand.Reader, root, root, k.controlPub, k.controlKey)
	if err != nil {
		return nil, own, err
	}
	leaf, err := timelessLeaf(controlCAName, k.controlKey, key, []string{peerName, EtcdLocalName})
	if err != nil {
		return nil, own, err
	}
	own.Cert = certificatePEM(leaf)
	own.Key, err = keyPEM(key)
	return certificatePEM(rootDER), own, err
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
