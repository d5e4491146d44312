// Package revoked makes Kubernetes' servers refuse the certificates that the cluster has taken back. They know no revocation of their own.
package revoked

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	x509auth "k8s.io/apiserver/pkg/authentication/request/x509"
)

// backdating is how much earlier than their signing the controller manager has certificates begin.
const backdating = 5 * time.Minute

// cutoff voids what one holder has got so far. The daemon's cluster.Cutoff is the same.
type cutoff struct {
	Serial int64 `json:"serial"`
	Time   int64 `json:"time"`
}

// List is the file that the node's daemon keeps. Without one, nobody is refused.
type List struct {
	Path string

	mu      sync.Mutex
	read    os.FileInfo
	cutoffs map[string]cutoff
}

// OnNode is the list of this machine.
var OnNode = &List{Path: "/run/nodeinit/revoked.json"}

// current looks at the file each time, which on a tmpfs costs far less than the signature that was just checked.
func (l *List) current() map[string]cutoff {
	info, err := os.Stat(l.Path)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil || l.read != nil && os.SameFile(info, l.read) && info.ModTime().Equal(l.read.ModTime()) {
		return l.cutoffs
	}
	var cutoffs map[string]cutoff
	if text, err := os.ReadFile(l.Path); err == nil && json.Unmarshal(text, &cutoffs) == nil {
		l.read, l.cutoffs = info, cutoffs
	}
	return l.cutoffs
}

// voids takes a holder and a serial only from a leader's certificates, which begin in 1970. Whoever asks Kubernetes for one chooses its subject.
func voids(cutoffs map[string]cutoff, cert *x509.Certificate) bool {
	if cert.NotBefore.Unix() > 0 {
		return cert.NotBefore.Add(backdating).Unix() < cutoffs[cert.Subject.CommonName].Time
	}
	holder := cert.Subject.CommonName
	if units := cert.Subject.OrganizationalUnit; len(units) > 0 {
		holder = units[0]
	}
	serial, _ := strconv.ParseInt(cert.Subject.SerialNumber, 10, 64) // None is the earliest.
	return serial < cutoffs[holder].Serial
}

// Enforce has every server in this process check its callers. It must come before any is configured.
func (l *List) Enforce() {
	convert := x509auth.CommonNameUserConversion
	x509auth.CommonNameUserConversion = func(chain []*x509.Certificate) (*authenticator.Response, bool, error) {
		if voids(l.current(), chain[0]) {
			return nil, false, errors.New("the certificate of " + strconv.Quote(chain[0].Subject.CommonName) + " was revoked")
		}
		return convert(chain)
	}
}
