package pki

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// backupPurpose is part of every backup ever made, so it never changes.
const backupPurpose = "backup file key"

// SealBackupKey encrypts the random key of one backup. Unlike a public key, this
// also proves that the backup's author had the full token.
func (k *Keyring) SealBackupKey(fileKey []byte) ([]byte, error) {
	return k.Seal(backupPurpose, fileKey)
}

// OpenBackupKey undoes SealBackupKey.
func (k *Keyring) OpenBackupKey(sealed []byte) ([]byte, error) {
	return k.Open(backupPurpose, sealed)
}

// RepositoryPassword returns that of a restic repository, by the token that seals.
// It is simple on purpose: the manual has users compute it with openssl.
func (k *Keyring) RepositoryPassword(repository string) string {
	r := k.ring.Load()
	signer := slices.IndexFunc(r.generations, func(g generation) bool { return g.id == r.signer().id })
	mac := hmac.New(sha256.New, []byte(r.tokens.All[signer]))
	mac.Write([]byte(repository))
	return hex.EncodeToString(mac.Sum(nil))
}
