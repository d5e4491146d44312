package kubeconfig

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// issued returns a kubeconfig as a leader makes it. Its key is the name of its CA.
func issued(t *testing.T, name, user, ca, formerCA string) []byte {
	t.Helper()
	key, template := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), &x509.Certificate{Subject: pkix.Name{CommonName: user}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	encode := base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: %[1]s, contexts: [{name: %[1]s, context: {cluster: %[1]s, user: %[1]s}}],
  clusters: [{name: %[1]s, cluster: {server: "https://a", certificate-authority-data: %[2]s, extensions: [{name: %[3]s, extension: {digests: [%[4]s]}}]}}],
  users: [{name: %[1]s, user: {client-key-data: %[2]s, client-certificate-data: %[5]s}}]}`,
		name, encode([]byte(ca)), api.FormerCAsExtension, api.DigestOfCA([]byte(formerCA)), encode(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

// expectCAs checks which CA each context trusts, and has its key from.
func expectCAs(t *testing.T, path string, want map[string]string) {
	t.Helper()
	file, err := clientcmd.LoadFromFile(path)
	must(t, err)
	if len(file.Contexts) != len(want) {
		t.Errorf("the contexts are %v", file.Contexts)
	}
	for name, context := range file.Contexts {
		ca, key := file.Clusters[context.Cluster].CertificateAuthorityData, file.AuthInfos[context.AuthInfo].ClientKeyData
		if string(ca) != want[name] || string(key) != want[name] {
			t.Errorf("%s trusts %q and has the key %q, want %q", name, ca, key, want[name])
		}
	}
}

func TestARotationRefreshesOnlyTheSameUserOfTheSameCluster(t *testing.T) {
	path, rotated := filepath.Join(t.TempDir(), "config"), issued(t, "home", "admin", "new", "old")
	if changed, err := Refresh(path, rotated); changed || err != nil {
		t.Errorf("with no file: %t, %v", changed, err)
	}
	must(t, os.WriteFile(path, []byte("# Do not lose me.\n"), 0o600))
	for _, file := range [][]byte{issued(t, "renamed", "admin", "old", ""), issued(t, "kim", "kim", "old", ""), issued(t, "home", "admin", "other", "")} {
		_, err := MergeInto(path, file)
		must(t, err)
	}
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(text), "https://a", "https://tunnel")), 0o600))
	for _, want := range []bool{true, false} {
		if changed, err := Refresh(path, rotated); changed != want || err != nil {
			t.Errorf("got %t, %v, want %t", changed, err, want)
		}
	}
	expectCAs(t, path, map[string]string{"renamed": "new", "kim": "old", "home": "other"})
	if text, _ := os.ReadFile(path); !strings.Contains(string(text), "# Do not lose me.") || strings.Contains(string(text), "https://a") {
		t.Errorf("the user's edits are gone from\n%s", text)
	}
}

func TestAMergeAfterARotationKeepsTheName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	for _, cas := range [][2]string{{"first", ""}, {"second", "first"}, {"third", "second"}, {"other", "its former"}} {
		_, err := MergeInto(path, issued(t, "home", "admin", cas[0], cas[1]))
		must(t, err)
	}
	expectCAs(t, path, map[string]string{"home": "third", "home-2": "other"})
}
