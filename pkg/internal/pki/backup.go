package pki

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
