package archive

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// The reasons for which Read refuses a file.
var (
	ErrNotBackup   = errors.New("this is not a nodeinit backup: give a file from `nodeinit backup`, a voter's disk or the S3 bucket")
	ErrNewerFormat = errors.New("the backup was written by a newer release")
	ErrForeign     = errors.New("the backup is of another cluster or token")
	ErrTruncated   = errors.New("the backup is cut short: copy all of it again, or use another backup")
	ErrAltered     = errors.New("the backup was altered or damaged: copy it again unchanged, or use another backup")
)

// maxHeader bounds what is held in memory before anything is authenticated.
const maxHeader = 16 << 10

// Read streams a backup's snapshot to the writer. It returns nil only after the
// whole file was authenticated; after an error, discard what was written.
func Read(r io.Reader, keys *pki.Keyring, snapshot io.Writer) (Manifest, error) {
	if !keys.IsFull() {
		return Manifest{}, pki.ErrWorkerToken
	}
	file, out := &watchedReader{from: r}, &watchedWriter{to: snapshot}
	m, err := read(file, keys, out)
	switch {
	case file.err != nil && !file.ended():
		return Manifest{}, fmt.Errorf("reading the backup: %w", file.err)
	case out.err != nil:
		return Manifest{}, fmt.Errorf("writing the backup's snapshot: %w", out.err)
	}
	return m, err
}

func read(file *watchedReader, keys *pki.Keyring, snapshot io.Writer) (Manifest, error) {
	limited := &io.LimitedReader{R: file, N: maxHeader}
	buffered := bufio.NewReaderSize(limited, maxLine)
	line := readLine(buffered)
	match := firstLine.FindStringSubmatch(line)
	switch {
	case match != nil:
	case line != "" && file.ended() && (strings.HasPrefix(line, magic) || strings.HasPrefix(magic, line)):
		return Manifest{}, ErrTruncated
	case strings.HasPrefix(line, magic):
		return Manifest{}, ErrAltered
	default:
		return Manifest{}, ErrNotBackup
	}
	version, _ := strconv.Atoi(match[1]) // The pattern allows only a few digits.
	newer := fmt.Errorf("%w: it has format %d and this one reads up to %d, so use a later nodeinit", ErrNewerFormat, version, format)
	key := &tokenKey{keys: keys}
	refusal := func() error {
		switch {
		case version > format:
			return newer
		case key.foreign:
			return fmt.Errorf("%w: use the seed's folder of cluster %q, with its file of former tokens if it has one", ErrForeign, match[2])
		case file.ended():
			return ErrTruncated
		}
		return ErrAltered
	}

	// A file that claims a newer format is tried too, as its number may be the damage.
	decrypted, err := age.Decrypt(buffered, key)
	if err != nil {
		return Manifest{}, refusal()
	}
	limited.N = math.MaxInt64
	plain := &watchedReader{from: decrypted}
	decompressed, err := zstd.NewReader(plain, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return Manifest{}, err
	}
	defer decompressed.Close()
	content := bufio.NewReaderSize(decompressed, maxLine)
	switch sealedLine := readLine(content); {
	case !firstLine.MatchString(sealedLine):
		return Manifest{}, refusal()
	case sealedLine != line:
		return Manifest{}, ErrAltered
	case version > format:
		return Manifest{}, newer
	}
	var m Manifest
	if err := json.Unmarshal([]byte(readLine(content)), &m); err != nil {
		return Manifest{}, refusal()
	}
	// Only age's own end of file vouches for the last chunk, and that nothing follows it.
	if _, err := io.Copy(snapshot, content); err != nil || !plain.ended() {
		return Manifest{}, refusal()
	}
	return m, nil
}

// readLine returns a line without its newline if there was an error or it is too long.
func readLine(r *bufio.Reader) string {
	line, _ := r.ReadSlice('\n')
	return string(line)
}

// watchedReader keeps its source's error, which the layers above would blur.
type watchedReader struct {
	from         io.Reader
	err, pending error
}

// Read gives an error only once the bytes before it were taken and more are wanted.
func (w *watchedReader) Read(p []byte) (n int, err error) {
	if w.pending == nil {
		if n, w.pending = w.from.Read(p); n > 0 {
			return n, nil
		}
	}
	w.err = w.pending
	return 0, w.err
}

func (w *watchedReader) ended() bool {
	return w.err == io.EOF //nolint:errorlint // A wrapped EOF is a failure, not the end.
}

// watchedWriter keeps its target's error, so that a full disk is not blamed on the backup.
type watchedWriter struct {
	to  io.Writer
	err error
}

func (w *watchedWriter) Write(p []byte) (n int, err error) {
	if w.err == nil {
		n, w.err = w.to.Write(p)
	}
	return n, w.err
}
