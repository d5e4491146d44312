package pki

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const (
	fullToken   = "ni1-aaaqeayeaudaocajbifqydiob4ibceqtcqkrmfyydenbwha5dyp24le4"
	workerToken = "niw1-koscrhunotuvg3oitxrqiiv3prfqyrhnsv6474vp5y57oue5acxa6dvxq5hxplb6zj43f3yvp3jkuzukzr5gz5gxr6r52otwpjzmpwfjbhnq"
)

var nodeKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEveryTypoIsCaughtAndNotRepeated(t *testing.T) {
	for _, token := range []string{fullToken, workerToken} {
		for i := range token {
			typos := []string{token[:i], token[:i] + token[i+1:]}
			for _, c := range "abcdefghijklmnopqrstuvwxyz0123456789-= \n" {
				typos = append(typos, token[:i]+string(c)+token[i+1:])
			}
			for _, typo := range typos {
				_, err := ParseToken(typo)
				if typo != token && (err == nil || strings.Contains(err.Error(), token[10:16]) || strings.Contains(err.Error(), token[40:46])) {
					t.Fatalf("%q: got %v", typo, err)
				}
			}
		}
	}
}

func TestATokenSurvivesPastingAndStaysOutOfLogs(t *testing.T) {
	token := must(ParseToken(" " + strings.ToUpper(NewToken()) + "\r\n"))
	if got := fmt.Sprintf("%v %#v %x", token, token, token); got != "[token] [token] [token]" || !token.IsFull() {
		t.Errorf("got %s, full %t", got, token.IsFull())
	}
}

// Every running cluster depends on these values, which were computed with
// another implementation of HKDF and Ed25519. They must never change.
func TestDerivedKeysNeverChange(t *testing.T) {
	for _, token := range []string{fullToken, workerToken} {
		k := must(NewKeyring("home", token))
		for _, test := range [][3]string{
			{"worker token", k.WorkerToken(), workerToken},
			{"control CA", hex.EncodeToString(k.ring.Load().newest().controlPub), "0f0eb7874f77ac3eca79b2ef157ed2aa668acc7a6cf4d78fa3dd3a767a72c7d8"},
			{"worker CA", hex.EncodeToString(publicOf(k.ring.Load().newest().workerKey)), "110fa0d2c0593d0f0dbbdc3b530c62fe0354f629e13f55a1a4222cc56923ad13"},
			{"gossip key", hex.EncodeToString(k.GossipKeys()[0]), "6b3048eb2aa8351f8a3c1db86ad4ff02f096145d2326a3117b4750ed8d145a38"},
		} {
			if test[1] != test[2] {
				t.Errorf("%s: got %s, want %s", test[0], test[1], test[2])
			}
		}
	}
	g := must(newGeneration("home", fullToken))
	if got := hex.EncodeToString(g.derive(g.secret, "seal")); got != "6de2cc13ae7a42421acd9d3f701ed22f57329face8e1e280ffc878b31b5bb0d4" {
		t.Errorf("seal key: got %s", got)
	}
}

func TestOnlyTheFullTokenOpensWhatIsSealed(t *testing.T) {
	full, worker := must(NewKeyring("home", fullToken)), must(NewKeyring("home", workerToken))
	sealed := must(full.Seal("secrets", []byte("hello")))
	if got, err := full.Open("secrets", sealed); string(got) != "hello" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := worker.Open("secrets", sealed); !errors.Is(err, ErrWorkerToken) {
		t.Errorf("a worker token gets %v", err)
	}
	if _, err := full.Open("backup", sealed); err == nil {
		t.Error("opened for another purpose")
	}
	if _, err := must(NewKeyring("office", fullToken)).Open("secrets", sealed); err == nil {
		t.Error("opened by another cluster")
	}
}

func managementCertificate(clusterName, token string) *x509.Certificate {
	config := must(must(NewKeyring(clusterName, token)).ManagementTLS(nodeKey))
	return must(x509.ParseCertificate(config.Certificates[0].Certificate[0]))
}

func TestIdentify(t *testing.T) {
	const id = "139e3940e64b5491722088d9a0d74162"
	token := must(NewKeyring("home", fullToken)).Signer()
	for name, test := range map[string]struct {
		cert *x509.Certificate
		want Peer
		err  error
	}{
		"full token":    {managementCertificate("home", fullToken), Peer{ID: id, Full: true, Token: token}, nil},
		"worker token":  {managementCertificate("home", workerToken), Peer{ID: id, Token: token}, nil},
		"another token": {managementCertificate("home", NewToken()), Peer{}, ErrForeignPeer},
		"another name":  {managementCertificate("office", fullToken), Peer{}, ErrForeignPeer},
	} {
		for _, token := range []string{fullToken, workerToken} {
			got, err := must(NewKeyring("home", token)).Identify(tls.ConnectionState{PeerCertificates: []*x509.Certificate{test.cert}})
			if got != test.want || !errors.Is(err, test.err) {
				t.Errorf("%s: got %+v, %v", name, got, err)
			}
		}
	}
}

func TestARememberedSignatureProvesNothingElse(t *testing.T) {
	genuine := managementCertificate("home", fullToken)
	damaged := slices.Clone(genuine.Raw)
	damaged[len(damaged)-40] ^= 1
	for i, test := range []struct {
		cluster string
		cert    *x509.Certificate
		err     error
	}{{"home", genuine, nil}, {"office", genuine, ErrForeignPeer}, {"home", must(x509.ParseCertificate(damaged)), ErrForeignPeer}, {"home", genuine, nil}} {
		_, err := must(NewKeyring(test.cluster, fullToken)).Identify(tls.ConnectionState{PeerCertificates: []*x509.Certificate{test.cert}})
		if !errors.Is(err, test.err) {
			t.Errorf("question %d: got %v, want %v", i, err, test.err)
		}
	}
}

func TestEtcdTrustsOnlyTheFullToken(t *testing.T) {
	const name = "a." + EtcdLocalName
	if _, _, err := must(NewKeyring("home", workerToken)).EtcdCredentials(nodeKey, name); !errors.Is(err, ErrWorkerToken) {
		t.Errorf("a worker token gets %v", err)
	}
	full := must(NewKeyring("home", fullToken))
	ca, own, err := full.EtcdCredentials(nodeKey, name)
	if err != nil {
		t.Fatal(err)
	}
	if caAgain, ownAgain, _ := full.EtcdCredentials(nodeKey, name); string(ca) != string(caAgain) || !reflect.DeepEqual(own, ownAgain) {
		t.Error("the bytes differ, so a restart of the daemon would restart etcd")
	}
	if err := verify(own.Cert, ca, x509.VerifyOptions{DNSName: name}); err != nil {
		t.Error(err)
	}
	if verify(certificatePEM(managementCertificate("home", workerToken).Raw), ca, x509.VerifyOptions{}) == nil {
		t.Error("etcd's CA accepts a worker's certificate")
	}
}
