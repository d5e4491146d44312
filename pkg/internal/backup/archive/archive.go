// Package archive reads and writes the one file that holds a cluster's backup.
//
// The file is a clear line, "nodeinit-backup FORMAT CLUSTER", and then an age
// file whose key is sealed with the full token. Inside is a Zstandard stream of
// that line again, the manifest as one line of JSON, and the etcd snapshot.
//
// The stream is padded to whole age chunks. A short chunk is then always a
// file that was cut off, which age alone cannot tell from one that was altered.
package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

const (
	magic  = "nodeinit-backup "
	format = 1
	// chunkSize is fixed by age's specification.
	chunkSize = 64 << 10
	// maxLine bounds the first line and the manifest.
	maxLine = 4 << 10
)

// Later formats may add words after the cluster's name.
var firstLine = regexp.MustCompile(`^` + magic + `([1-9]\d{0,5}) ([a-z0-9-]{1,63})(?: .*)?\n$`)

// Manifest says what a backup is of.
type Manifest struct {
	Cluster   string `json:"cluster"`
	ClusterID string `json:"clusterID"`
	// Version is the release of nodeinit that took the backup.
	Version string `json:"version"`
	// Taken is by the node's clock, which may have been wrong.
	Taken time.Time `json:"taken"`
	// Revision is etcd's.
	Revision int64 `json:"revision"`
}

// Write writes a backup. What it has written before an error never reads as one.
func Write(w io.Writer, keys *pki.Keyring, m Manifest, snapshot io.Reader) error {
	if !keys.IsFull() {
		return pki.ErrWorkerToken
	}
	line := fmt.Sprintf("%s%d %s\n", magic, format, m.Cluster)
	if match := firstLine.FindStringSubmatch(line); match == nil || match[2] != m.Cluster {
		return fmt.Errorf("%q is not a cluster's name", m.Cluster)
	}
	manifest, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(manifest) >= maxLine {
		return errors.New("the backup's manifest is too long")
	}
	return seal(w, keys, line, io.MultiReader(strings.NewReader(line+string(manifest)+"\n"), snapshot))
}

func seal(w io.Writer, keys *pki.Keyring, line string, content io.Reader) error {
	if _, err := io.WriteString(w, line); err != nil {
		return err
	}
	encrypted, err := age.Encrypt(w, &tokenKey{keys: keys})
	if err != nil {
		return err
	}
	// One thread, so that a small node has the others for etcd.
	compressed, err := zstd.NewWriter(encrypted, zstd.WithEncoderConcurrency(1), zstd.WithEncoderPadding(chunkSize))
	if err != nil {
		return err
	}
	if _, err := io.Copy(compressed, content); err != nil {
		return err
	}
	if err := compressed.Close(); err != nil {
		return err
	}
	return encrypted.Close()
}
