//go:build linux

package labtest

import (
	"context"
	"crypto/ed25519"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

// SSHKey is a private key, and the line that admits it.
type SSHKey struct {
	Line   string
	signer ssh.Signer
}

// NewSSHKey makes one.
func NewSSHKey(t testing.TB) SSHKey {
	_, key, err := ed25519.GenerateKey(nil)
	Must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	Must(t, err)
	return SSHKey{strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))), signer}
}

// LogIn returns who a user is at an address and who with sudo, or "refused". It waits for the server.
func (c *Cluster) LogIn(address, user string, key SSHKey) (who string) {
	c.t.Helper()
	c.eventually("SSH answers at "+address, func(ctx context.Context) error {
		conn, err := c.Lab.DialContext(ctx, "tcp", address+":22")
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		link, channels, requests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key.signer)}, HostKeyCallback: ssh.InsecureIgnoreHostKey()})
		if who = "refused"; err != nil && strings.Contains(err.Error(), "unable to authenticate") {
			return nil
		} else if err != nil {
			return err
		}
		session, err := ssh.NewClient(link, channels, requests).NewSession()
		if err != nil {
			return err
		}
		output, err := session.Output("echo $(whoami) $(sudo -n whoami)")
		who = strings.TrimSpace(string(output))
		return err
	})
	return who
}
