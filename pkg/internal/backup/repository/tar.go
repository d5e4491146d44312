package repository

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/backup/archive"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// The first and the last file of a backup with volumes.
const (
	// ObjectsName is the backup of etcd, in package archive's format.
	ObjectsName = "objects.backup"
	// sealName is the digest of every file before it, sealed with the token.
	sealName = "seal"
)

const (
	// sealPurpose names the format too.
	sealPurpose = "backup with volumes 1"
	blockSize   = 512
	maxSealSize = 4 << 10
)

type extent struct{ offset, size int64 }

// Tar is a store in one plain tar file. Of two files with one name the later counts, as when it is unpacked.
type Tar struct {
	file io.ReaderAt
	// out is nil if it is only read.
	out File

	// writing guards end and digest.
	writing sync.Mutex
	end     int64
	digest  hash.Hash

	mu    sync.Mutex
	files map[string]extent
}

// File is what a Tar is written to.
type File interface {
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
}

// CreateTar begins one in an empty file.
func CreateTar(file File) *Tar {
	return &Tar{file: file, out: file, digest: sha256.New(), files: map[string]extent{}}
}

// IsTar reports whether a file begins as one of ours does.
func IsTar(file io.ReaderAt) bool {
	start := make([]byte, len(ObjectsName)+1)
	_, _ = file.ReadAt(start, 0) // Less is none.
	return string(start) == ObjectsName+"\x00"
}

func (t *Tar) note(name string, at extent, sum []byte) {
	_, _ = fmt.Fprintf(t.digest, "%q %d %x\n", name, at.size, sum) // A hash never fails.
	t.mu.Lock()
	defer t.mu.Unlock()
	t.files[name] = at
}

// Add appends what write writes. The header comes last, so the size need not be known, and the next file overwrites a failure.
func (t *Tar) Add(name string, write func(io.Writer) error) error {
	if t.out == nil {
		return errors.ErrUnsupported
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	content, sum := io.NewOffsetWriter(t.out, t.end+blockSize), sha256.New()
	if err := write(io.MultiWriter(content, sum)); err != nil {
		return err
	}
	size, _ := content.Seek(0, io.SeekCurrent) // It only counts.
	padding := -size & (blockSize - 1)
	if _, err := content.Write(make([]byte, padding)); err != nil {
		return err
	}
	header := &tar.Header{Format: tar.FormatUSTAR, Name: name, Size: size, Mode: 0o600, ModTime: time.Now().Truncate(time.Second)}
	if err := tar.NewWriter(io.NewOffsetWriter(t.out, t.end)).WriteHeader(header); err != nil {
		return err
	}
	t.note(name, extent{t.end + blockSize, size}, sum.Sum(nil))
	t.end += blockSize + size + padding
	return nil
}

// Seal ends the file. Without that it is never taken for a backup.
func (t *Tar) Seal(keys *pki.Keyring) error {
	t.writing.Lock()
	sealed, err := keys.Seal(sealPurpose, t.digest.Sum(nil))
	t.writing.Unlock()
	if err == nil {
		err = t.Put(context.Background(), sealName, bytes.NewReader(sealed), int64(len(sealed)))
	}
	if err != nil {
		return err
	}
	return errors.Join(t.out.Truncate(t.end), t.out.Truncate(t.end+2*blockSize))
}

// OpenTar reads all of a file, and fails unless it is whole, unaltered and of this cluster.
func OpenTar(file io.ReaderAt, size int64, keys *pki.Keyring, reached func(offset int64)) (*Tar, archive.Manifest, error) {
	t, whole := &Tar{file: file, digest: sha256.New(), files: map[string]extent{}}, io.NewSectionReader(file, 0, size)
	var manifest archive.Manifest
	for reader := tar.NewReader(whole); ; {
		header, err := reader.Next()
		if err != nil {
			return nil, manifest, damage(err)
		}
		offset, _ := whole.Seek(0, io.SeekCurrent) // It only counts.
		if reached(offset); header.Name == sealName {
			return t, manifest, t.checkSeal(reader, keys, size-offset-header.Size)
		}
		sum := sha256.New()
		if len(t.files) == 0 && offset+header.Size <= size {
			manifest, err = archive.Read(io.TeeReader(reader, sum), keys, io.Discard)
		} else if _, err = io.Copy(sum, reader); err != nil {
			err = damage(err)
		}
		if err != nil {
			return nil, manifest, err
		}
		t.note(header.Name, extent{offset, header.Size}, sum.Sum(nil))
	}
}

func (t *Tar) checkSeal(reader io.Reader, keys *pki.Keyring, rest int64) error {
	sealed, err := io.ReadAll(io.LimitReader(reader, maxSealSize))
	if err != nil || rest < 2*blockSize {
		return archive.ErrTruncated
	}
	if digest, err := keys.Open(sealPurpose, sealed); err != nil || !bytes.Equal(digest, t.digest.Sum(nil)) {
		return archive.ErrAltered
	}
	return nil
}

func damage(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return archive.ErrTruncated
	case errors.Is(err, tar.ErrHeader):
		return archive.ErrAltered
	}
	return err
}

func (t *Tar) find(name string) (extent, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	at, found := t.files[name]
	if !found {
		return at, fs.ErrNotExist
	}
	return at, nil
}

// Objects returns the backup of etcd.
func (t *Tar) Objects() io.Reader {
	at, _ := t.find(ObjectsName) // OpenTar has read it.
	return io.NewSectionReader(t.file, at.offset, at.size)
}

// List implements Store.
func (t *Tar) List(_ context.Context, folder string) (entries []Entry, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, at := range t.files {
		if name, below := strings.CutPrefix(name, folder); below {
			entries = append(entries, Entry{name, at.size})
		}
	}
	return entries, nil
}

// Size implements Store.
func (t *Tar) Size(_ context.Context, name string) (int64, error) {
	at, err := t.find(name)
	return at.size, err
}

// Get implements Store.
func (t *Tar) Get(_ context.Context, name string, offset, length int64) (io.ReadCloser, int64, error) {
	at, err := t.find(name)
	return io.NopCloser(io.NewSectionReader(io.NewSectionReader(t.file, at.offset, at.size), offset, length)), max(0, min(length, at.size-offset)), err
}

// Put implements Store, but nothing is durable before the file is synced.
func (t *Tar) Put(_ context.Context, name string, content io.Reader, size int64) error {
	return t.Add(name, func(to io.Writer) error {
		_, err := io.CopyN(to, content, size)
		return err
	})
}

// Delete implements Store. A backup to a file deletes nothing.
func (*Tar) Delete(context.Context, string) error { return errors.ErrUnsupported }
