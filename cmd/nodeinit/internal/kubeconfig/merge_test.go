package kubeconfig

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

func fresh(ca, key string) []byte {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: home, clusters: [{name: home, cluster: {server: "https://a", certificate-authority-data: %s}}],
  users: [{name: home, user: {client-key-data: %s}}], contexts: [{name: home, context: {cluster: home, user: home}}]}`, encode(ca), encode(key))
}

const work = `# Do not lose me.
apiVersion: v1
kind: Config
current-context: work
clusters:
- name: work
  cluster:
    server: https://work.example.net # The office.
    certificate-authority: ca.pem
contexts:
- name: work
  context: {cluster: work, user: work}
users: null
from-the-future: 007
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMergeKeepsTheRest(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "config")
	must(t, os.WriteFile(target, []byte(work), 0o644))
	must(t, os.Symlink(target, link))
	merge := func(ca, key, wantName string) string {
		t.Helper()
		got, err := MergeInto(link, fresh(ca, key))
		must(t, err)
		file, err := clientcmd.LoadFromFile(target)
		must(t, err)
		context := file.Contexts[wantName]
		if got != (Result{Context: wantName}) || file.CurrentContext != "work" ||
			string(file.Clusters[context.Cluster].CertificateAuthorityData) != ca || file.AuthInfos[context.AuthInfo].ClientKey+string(file.AuthInfos[context.AuthInfo].ClientKeyData) != key {
			t.Fatalf("got %+v in %+v", got, file)
		}
		text, _ := os.ReadFile(target)
		return string(text)
	}
	text := merge("first", "a", "home")
	must(t, os.WriteFile(target, []byte(strings.NewReplacer("user: home", "user: home, namespace: mine", "client-key-data", "client-key").Replace(text)), 0o600))
	merge("first", "b", "home")
	merge("another cluster of that name", "c", "home-2")
	text = merge("another cluster of that name", "d", "home-2")
	for _, kept := range []string{"# Do not lose me.", "# The office.", "authority: ca.pem", "from-the-future: 007", "namespace: mine", "Yg=="} {
		if !strings.Contains(text, kept) {
			t.Errorf("%q is gone from\n%s", kept, text)
		}
	}
	left, _ := os.ReadDir(dir)
	if info, _ := os.Stat(target); info.Mode() != 0o600 || len(left) != 2 {
		t.Errorf("got %v and %v", info.Mode(), left)
	}
}

func TestMergeHidesNothingOfALaterFile(t *testing.T) {
	first, later := filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "later")
	must(t, os.WriteFile(later, fresh("theirs", "key"), 0o600))
	got, err := MergeInto(first, fresh("ours", "key"), "missing", later)
	must(t, err)
	seen, err := (&clientcmd.ClientConfigLoadingRules{Precedence: []string{first, later}}).Load()
	must(t, err)
	if got != (Result{Context: "home-2"}) || seen.CurrentContext != "home" || string(seen.Clusters["home"].CertificateAuthorityData) != "theirs" {
		t.Errorf("got %+v in %+v", got, seen)
	}
}

func TestMergeStartsAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), ".kube", "config")
	for _, before := range []string{"", "apiVersion: v1\nkind: Config\nclusters: []\ncurrent-context: \"\"\n", "# Only this, without a line end"} {
		if before != "" {
			must(t, os.WriteFile(path, []byte(before), 0o600))
		}
		got, err := MergeInto(path, fresh("ca", "key"))
		must(t, err)
		if file, err := clientcmd.LoadFromFile(path); err != nil || file.CurrentContext != "home" || len(file.Clusters) != 1 || !got.Current {
			t.Errorf("%q: got %+v, %v", before, file, err)
		}
	}
}

func TestMergeLeavesAloneWhatItDoesNotUnderstand(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	for _, text := range []string{"a: [", "nodeinit: {cluster: home}", "kind: Pod", "hello", work + "---\n" + work, "kind: Config\nclusters: {a: b}"} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := MergeInto(path, fresh("ca", "key"))
		if after, _ := os.ReadFile(path); err == nil || string(after) != text {
			t.Errorf("%q became %q, with %v", text, after, err)
		}
	}
	must(t, os.WriteFile(path, []byte(work), 0o600))
	must(t, os.WriteFile(path+".lock", nil, 0o600))
	if _, err := MergeInto(path, fresh("ca", "key")); err == nil || !strings.Contains(err.Error(), "another program") {
		t.Errorf("with kubectl's lock: %v", err)
	}
}
