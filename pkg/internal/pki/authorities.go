package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"slices"
)

// longestChain is how many rotations a running pod outlasts.
const longestChain = 4

// EncryptionKey encrypts Kubernetes' Secrets. Its name is stored with each.
type EncryptionKey struct {
	Name   string
	Secret []byte
}

// Authorities are the keys that Kubernetes runs with.
type Authorities struct {
	// Secrets sign.
	Secrets
	// Trusted are those that count, the older first.
	Trusted []Secrets
	// Chain goes after a server's certificate from ClusterCA. In it each earlier CA vouches for the next, since a pod reads its CA only as it starts.
	Chain []byte
	// FormerCAs are the cluster's other ones.
	FormerCAs [][]byte
	// Encryption has the keys that count, the one to write with first. FormerEncryption has all others.
	Encryption, FormerEncryption []EncryptionKey
	// FoundingToken is the one that the cluster was founded with.
	FoundingToken string
}

// Authorities takes the sealed secrets of a cluster's founding, which are its first token's. Those of a later token
// follow from that alone, so that they are stored nowhere and the seed brings them back, whatever the backup.
func (k *Keyring) Authorities(clusterID, purpose string, sealed []byte, decode func([]byte) (Secrets, error)) (a Authorities, _ error) {
	r := k.ring.Load()
	plain, first, err := r.open(purpose, sealed)
	if err != nil {
		return a, err
	}
	a.FoundingToken = r.tokens.All[first]
	var line []Authority
	for i, g := range r.generations {
		if !g.isFull() {
			continue
		}
		name, secrets := "1", Secrets{}
		if i == first {
			secrets, err = decode(plain)
		} else {
			name = string(g.id)
			secrets, err = g.secrets(clusterID)
		}
		if err != nil {
			return a, err
		}
		key := EncryptionKey{name, secrets.EncryptionKey}
		trusted := slices.ContainsFunc(r.trusted(), func(other generation) bool { return other.id == g.id })
		switch {
		case g.id == r.signer().id:
			a.Secrets, a.Encryption = secrets, slices.Insert(a.Encryption, 0, key)
		case trusted:
			a.Encryption = append(a.Encryption, key)
		default:
			a.FormerEncryption = append(a.FormerEncryption, key)
		}
		if trusted {
			a.Trusted = append(a.Trusted, secrets)
		}
		if a.ClusterCA.Cert == nil {
			line, a.FormerCAs = append(line, secrets.ClusterCA), append(a.FormerCAs, secrets.ClusterCA.Cert)
		}
	}
	a.Chain, err = chain(a.ClusterCA, line[max(len(line)-longestChain, 0):])
	return a, err
}

// ClusterCAs returns the certificates of those that count, as KubeletCAs and FrontProxyCAs do.
func (a Authorities) ClusterCAs() []byte {
	return a.all(func(s Secrets) []byte { return s.ClusterCA.Cert })
}

// KubeletCAs is for checking kubelets, and servers on loopback.
func (a Authorities) KubeletCAs() []byte {
	return a.all(func(s Secrets) []byte { return s.KubeletCA.Cert })
}

// FrontProxyCAs is for the aggregation layer.
func (a Authorities) FrontProxyCAs() []byte {
	return a.all(func(s Secrets) []byte { return s.FrontProxyCA.Cert })
}

// ServiceAccountKeys are those whose tokens count.
func (a Authorities) ServiceAccountKeys() []byte {
	return a.all(func(s Secrets) []byte { return s.ServiceAccountKey })
}

func (a Authorities) all(part func(Secrets) []byte) (joined []byte) {
	for _, s := range a.Trusted {
		joined = append(joined, part(s)...)
	}
	return joined
}

// chain gives equal bytes each time, as a signature without randomness is.
func chain(last Authority, earlier []Authority) (links []byte, _ error) {
	for _, voucher := range slices.Backward(earlier) {
		signer, signerErr := tls.X509KeyPair(voucher.Cert, voucher.Key)
		subject, err := ParseCertificate(last.Cert)
		if err = errors.Join(signerErr, err); err != nil {
			return nil, err
		}
		der, err := x509.CreateCertificate(nil, subject, signer.Leaf, subject.PublicKey, signer.PrivateKey)
		if err != nil {
			return nil, err
		}
		links, last = append(links, certificatePEM(der)...), voucher
	}
	return links, nil
}

func (g generation) secrets(clusterID string) (s Secrets, failure error) {
	key := func(purpose string) (*ecdsa.PrivateKey, []byte) {
		for try := 0; ; try++ {
			// One value in four billion is no key.
			if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), g.derive(g.secret, fmt.Sprint(purpose, " of ", clusterID, " ", try))); err == nil {
				encoded, err := encodeKey(key)
				failure = errors.Join(failure, err)
				return key, encoded
			}
		}
	}
	authority := func(name string) Authority {
		signer, encoded := key(name + " CA")
		template := caTemplate(name + "@" + string(g.id))
		template.SerialNumber = new(big.Int).SetBytes(g.derive(g.secret, name+" serial of "+clusterID)[:16])
		der, err := x509.CreateCertificate(nil, template, template, signer.Public(), signer)
		failure = errors.Join(failure, err)
		return Authority{Cert: certificatePEM(der), Key: encoded}
	}
	s.ClusterCA, s.KubeletCA, s.FrontProxyCA = authority("kubernetes"), authority("kubelet"), authority("front-proxy")
	_, s.ServiceAccountKey = key("service accounts")
	s.EncryptionKey = g.derive(g.secret, "Secrets of "+clusterID)
	return s, failure
}
