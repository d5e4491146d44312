package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"reflect"
	"slices"
	"testing"
)

var founding = must(NewSecrets())

// authoritiesOf is for a cluster that was founded with oldToken.
func authoritiesOf(k *Keyring, clusterID string) (Authorities, error) {
	sealed := must(keyringIn(before).Seal("secrets", nil))
	return k.Authorities(clusterID, "secrets", sealed, func([]byte) (Secrets, error) { return founding, nil })
}

// verifyChain takes a certificate and whatever follows it, as a TLS peer does.
func verifyChain(certs, ca []byte) error {
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool(), CurrentTime: today, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	_, rest := pem.Decode(certs)
	options.Intermediates.AppendCertsFromPEM(rest)
	return verify(certs, ca, options)
}

func namesOf(keys []EncryptionKey) (names []string) {
	for _, key := range keys {
		names = append(names, key.Name)
	}
	return names
}

func TestWhatKubernetesTrustsAndSignsWithInEachPhase(t *testing.T) {
	fresh, name := must(authoritiesOf(keyringIn(Alone), "c1")).Secrets, string(keyringIn(Alone).Signer())
	for phase, want := range map[Phase]struct {
		signs              Secrets
		old, fresh         bool
		encryption, former []string
	}{
		before:  {founding, true, false, []string{"1"}, nil},
		Held:    {founding, true, false, []string{"1"}, []string{name}},
		Trusted: {founding, true, true, []string{"1", name}, nil},
		Signing: {fresh, true, true, []string{name, "1"}, nil},
		Alone:   {fresh, false, true, []string{name}, []string{"1"}},
	} {
		a := must(authoritiesOf(keyringIn(phase), "c1"))
		if !reflect.DeepEqual(a.Secrets, want.signs) || !bytes.Equal(a.Encryption[0].Secret, want.signs.EncryptionKey) || a.FoundingToken != oldToken {
			t.Errorf("%q: the wrong keys sign", phase)
		}
		if !slices.Equal(namesOf(a.Encryption), want.encryption) || !slices.Equal(namesOf(a.FormerEncryption), want.former) {
			t.Errorf("%q: it encrypts with %v, and formerly with %v", phase, namesOf(a.Encryption), namesOf(a.FormerEncryption))
		}
		for s, trusted := range map[*Secrets]bool{&founding: want.old, &fresh: want.fresh} {
			accepts := func(ca Authority, bundle []byte) bool {
				return verifyChain(must(ca.Issue(today, Client("kim"))).Cert, bundle) == nil
			}
			got := []bool{
				accepts(s.ClusterCA, a.ClusterCAs()), accepts(s.KubeletCA, a.KubeletCAs()), accepts(s.FrontProxyCA, a.FrontProxyCAs()),
				bytes.Contains(a.ServiceAccountKeys(), s.ServiceAccountKey),
			}
			if slices.Contains(got, !trusted) {
				t.Errorf("%q, the founding keys being %t: got %v, want %t", phase, s == &founding, got, trusted)
			}
		}
	}
}

func TestAPodKnowsTheAPIServerByTheCAThatItStartedWith(t *testing.T) {
	tokens, cas := []string{oldToken}, [][]byte{founding.ClusterCA.Cert}
	for rotations := 1; rotations <= longestChain+1; rotations++ {
		tokens = append(tokens, NewToken())
		for _, phase := range []Phase{Signing, Alone} {
			a := must(authoritiesOf(keyringOf(phase, tokens...), "c1"))
			served := slices.Concat(must(a.ClusterCA.Issue(today, APIServer(settings, address))).Cert, a.Chain)
			for i, ca := range append(slices.Clone(cas), a.ClusterCA.Cert) {
				if err := verifyChain(served, ca); (err == nil) != (rotations-i <= longestChain) {
					t.Errorf("after %d rotations, with CA %d: got %v", rotations, i, err)
				}
			}
			if again := must(authoritiesOf(keyringOf(phase, tokens...), "c1")); !reflect.DeepEqual(a, again) || !reflect.DeepEqual(a.FormerCAs, cas) {
				t.Error("the bytes differ from one time to the next, or a former CA is missing")
			}
			if phase == Alone {
				cas = append(cas, a.ClusterCA.Cert)
			}
		}
	}
}

func TestTheChainDoesNotMakeAnOldCertificateGood(t *testing.T) {
	a := must(authoritiesOf(keyringIn(Alone), "c1"))
	shown := slices.Concat(must(founding.ClusterCA.Issue(today, Client("kim"))).Cert, founding.ClusterCA.Cert, a.Chain)
	if verifyChain(shown, a.ClusterCAs()) == nil {
		t.Error("it is accepted")
	}
}

func TestAuthoritiesNeedTheFoundingTokenAndDifferByCluster(t *testing.T) {
	for name, k := range map[string]*Keyring{"the new token alone": keyringOf(Alone, newToken), "worker tokens": workerOf(keyringIn(Alone))} {
		if _, err := authoritiesOf(k, "c1"); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	one, other := must(authoritiesOf(keyringIn(Alone), "c1")), must(authoritiesOf(keyringIn(Alone), "c2"))
	if bytes.Equal(one.ClusterCA.Key, other.ClusterCA.Key) || bytes.Equal(one.EncryptionKey, other.EncryptionKey) {
		t.Error("two clusters from one seed share keys")
	}
}

// These are stored nowhere, so a rotated cluster and its backups depend on their never changing.
// The ID and the keys were computed with another implementation of HKDF and Ed25519.
func TestTheKeysOfALaterTokenNeverChange(t *testing.T) {
	a := must(authoritiesOf(keyringOf(Alone, oldToken, fullToken), "c1"))
	scalar := func(key []byte) string {
		block, _ := pem.Decode(key)
		return hex.EncodeToString(must(must(x509.ParseECPrivateKey(block.Bytes)).Bytes()))
	}
	certificates := sha256.Sum256(slices.Concat(a.ClusterCA.Cert, a.KubeletCA.Cert, a.FrontProxyCA.Cert))
	for _, test := range [][3]string{
		{"name of the key of Secrets", a.Encryption[0].Name, "203f7d5175f3a907"},
		{"key of Secrets", hex.EncodeToString(a.EncryptionKey), "8067d937f4080352cd1a27d1351ed5213a5e4747f52d038010a9ad94e51ccb02"},
		{"cluster CA", scalar(a.ClusterCA.Key), "0e6cd25971cd6b8c8441bf8f930ed3f3842fe4117fdddd0a9500cfe038818171"},
		{"kubelet CA", scalar(a.KubeletCA.Key), "8b40e86f2d382b348d2705861bc8489847ba00a762ff806b318bfc00e56cb1c9"},
		{"front proxy CA", scalar(a.FrontProxyCA.Key), "01b87cb4d9c328889f2a636ab373072f360a830ae466ed5f68fa5db2e2719fc2"},
		{"service accounts' key", scalar(a.ServiceAccountKey), "f281cc9e1bd85972fd17102970029aa897fe85ff3c5fb96fec20244f1106834a"},
		{"phases", fmt.Sprintf("%d %d %d %d", Held, Trusted, Signing, Alone), "1 2 3 4"},
		// Nodes of two releases must make the same bytes, whatever defaults a later Go has.
		{"certificates", hex.EncodeToString(certificates[:]), "e003f3594e5651fbc9319c06c202113a50836f674e8d9df0fd36be0c6886b586"},
	} {
		if test[1] != test[2] {
			t.Errorf("%s: got %s, want %s", test[0], test[1], test[2])
		}
	}
}
