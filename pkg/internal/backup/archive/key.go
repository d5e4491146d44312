package archive

import (
	"slices"

	"filippo.io/age"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

const stanzaType = "nodeinit-token"

// tokenKey is the full token as an age recipient and identity.
type tokenKey struct {
	keys *pki.Keyring
	// foreign is set when a header bears another token's fingerprint and does
	// not open either. One sign without the other is damage.
	foreign bool
}

// Wrap implements age.Recipient.
func (k *tokenKey) Wrap(fileKey []byte) ([]*age.Stanza, error) {
	sealed, err := k.keys.SealBackupKey(fileKey)
	if err != nil {
		return nil, err
	}
	return []*age.Stanza{{Type: stanzaType, Args: []string{k.keys.Fingerprint()}, Body: sealed}}, nil
}

// Unwrap implements age.Identity.
func (k *tokenKey) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	for _, stanza := range stanzas {
		if stanza.Type != stanzaType {
			continue
		}
		if fileKey, err := k.keys.OpenBackupKey(stanza.Body); err == nil {
			return fileKey, nil
		}
		k.foreign = !slices.ContainsFunc(stanza.Args, k.keys.Knows)
	}
	return nil, age.ErrIncorrectIdentity
}
