package kubeconfig

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyThisClusterAtTheOldAddressMoves(t *testing.T) {
	const form = `# mine
kind: Config
clusters:
- name: home
  cluster: {server: "https://%s:6443", certificate-authority-data: ours}
- name: by-name
  cluster: {server: "https://k.example.net:6443", certificate-authority-data: ours}
- name: office
  cluster: {server: "https://192.0.2.1:6443", certificate-authority-data: theirs}
`
	path := filepath.Join(t.TempDir(), "config")
	fresh := fmt.Appendf(nil, form, "192.0.2.2")
	if moved, err := Move(path, "192.0.2.1", fresh); moved || err != nil {
		t.Errorf("with no file: %t, %v", moved, err)
	}
	if err := os.WriteFile(path, fmt.Appendf(nil, form, "192.0.2.1"), 0o600); err != nil {
		t.Fatal(err)
	}
	moved, err := Move(path, "192.0.2.1", fresh)
	if got, _ := os.ReadFile(path); !moved || err != nil || !bytes.Equal(got, fresh) {
		t.Errorf("got %t, %v and\n%s", moved, err, got)
	}
}
