package revoked

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	x509auth "k8s.io/apiserver/pkg/authentication/request/x509"
)

func fromLeader(user, serial string, holder ...string) *x509.Certificate {
	return &x509.Certificate{NotBefore: time.Unix(0, 0), Subject: pkix.Name{CommonName: user, SerialNumber: serial, OrganizationalUnit: holder}}
}

// replace writes the file as the daemon does.
func replace(t *testing.T, l *List, text string) {
	t.Helper()
	if err := errors.Join(os.WriteFile(l.Path+".next", []byte(text), 0o600), os.Rename(l.Path+".next", l.Path)); err != nil {
		t.Fatal(err)
	}
}

func TestWhichCertificatesAreVoid(t *testing.T) {
	const node, removedAt = "system:node:pi", 1_800_000_000
	cutoffs := map[string]cutoff{"kim": {Serial: 8}, node: {Serial: 8, Time: removedAt}}
	fromKubernetes := func(signed int64, serial string, holder ...string) *x509.Certificate {
		cert := fromLeader(node, serial, holder...)
		cert.NotBefore = time.Unix(signed, 0).Add(-backdating)
		return cert
	}
	for name, test := range map[string]struct {
		cert *x509.Certificate
		void bool
	}{
		"from before":                 {fromLeader("kim", "7", "kim"), true},
		"from after":                  {fromLeader("kim", "8", "kim"), false},
		"of the first release":        {fromLeader("kim", ""), true},
		"of another":                  {fromLeader("lee", ""), false},
		"a removed node's kube-proxy": {fromLeader("system:kube-proxy", "7", node), true},
		"another node's kube-proxy":   {fromLeader("system:kube-proxy", "7", "system:node:nuc"), false},
		"Kubernetes', from before":    {fromKubernetes(removedAt-1, ""), true},
		"Kubernetes', from after":     {fromKubernetes(removedAt+1, ""), false},
		"with a subject of its own":   {fromKubernetes(removedAt-1, "99", "lee"), true},
	} {
		if voids(cutoffs, test.cert) != test.void {
			t.Errorf("%s: being void is not %t", name, test.void)
		}
	}
}

func TestAServerFollowsTheFileAndForgetsNothingByAFault(t *testing.T) {
	original := x509auth.CommonNameUserConversion
	t.Cleanup(func() { x509auth.CommonNameUserConversion = original })
	l := &List{Path: filepath.Join(t.TempDir(), "revoked.json")}
	l.Enforce()
	expect := func(when, want string) {
		t.Helper()
		got := ""
		for _, user := range []string{"kim", "lee"} {
			if answer, known, err := x509auth.CommonNameUserConversion([]*x509.Certificate{fromLeader(user, "7")}); known && err == nil {
				got += answer.User.GetName()
			}
		}
		if got != want {
			t.Errorf("%s, %q get in, want %q", when, got, want)
		}
	}
	expect("with no file", "kimlee")
	replace(t, l, `{"kim": {"serial": 8}}`)
	expect("with a file", "lee")
	replace(t, l, `{"lee": {"serial": 8}}`)
	expect("with the next", "kim")
	replace(t, l, `{"kim": {"ser`)
	expect("with half a file", "kim")
	if err := os.Remove(l.Path); err != nil {
		t.Fatal(err)
	}
	expect("once it is gone", "kim")
}
