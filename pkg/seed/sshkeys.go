package seed

import (
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/yamlnode"
)

// Older guides spell the key with hyphens.
var sshKeySpellings = []string{"ssh_authorized_keys", "ssh-authorized-keys"}

func (s *Seed) takeSSHKeys(c *content) error {
	for _, key := range sshKeySpellings {
		if err := s.addSSHKeys(c.consume(key)); err != nil {
			return err
		}
	}
	for _, key := range []string{"user", "users"} {
		before := len(s.SSHAuthorizedKeys)
		for _, user := range c.cloudConfig[key].List() {
			if err := s.addUserKeys(user); err != nil {
				return err
			}
		}
		// Nothing else of a user is acted on.
		if len(s.SSHAuthorizedKeys) > before {
			c.consume(key)
		}
	}
	return s.addSSHKeys(c.metaData["public-keys"])
}

// addUserKeys reads one user, or the old form of users that maps names to users.
func (s *Seed) addUserKeys(user yamlnode.Value) error {
	if !user.IsMapping() {
		return nil
	}
	fields, err := user.Fields()
	if err != nil {
		return err
	}
	for _, field := range fields {
		add := s.addUserKeys
		if slices.Contains(sshKeySpellings, field.Name) {
			add = s.addSSHKeys
		}
		if err := add(field.Value); err != nil {
			return err
		}
	}
	return nil
}

// addSSHKeys reads one key, several on lines of their own, a list, or meta-data's mapping of names to keys.
func (s *Seed) addSSHKeys(keys yamlnode.Value) error {
	if keys.IsMapping() {
		fields, err := keys.Fields()
		if err != nil {
			return err
		}
		for _, field := range fields {
			if err := s.addSSHKeys(field.Value); err != nil {
				return err
			}
		}
		return nil
	}
	for _, item := range keys.List() {
		text, err := item.Text()
		if err != nil {
			return err
		}
		if strings.Contains(text, "PRIVATE KEY-----") {
			return item.Errorf("this is a private key: use the public one, from the file that ends in .pub")
		}
		for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				s.SSHAuthorizedKeys = append(s.SSHAuthorizedKeys, line)
			}
		}
	}
	return nil
}
