package archive

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// testdata/format-1.backup was written from these, and is never written again.
const (
	sampleToken    = "ni1-xqv3yzy7jbsgi6xk37gvvfm6xn66jyt6dsfm5q5fx6hsbnox2ka5semg"
	sampleSnapshot = "stands in for an etcd snapshot\n"
)

var manifest = Manifest{Cluster: "home", ClusterID: "5eed", Version: "v0.1.0", Taken: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Revision: 42}

const sealedChunk = chunkSize + 16

func keyring(t testing.TB, cluster, token string) *pki.Keyring {
	t.Helper()
	keys, err := pki.NewKeyring(cluster, token)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func written(t testing.TB, keys *pki.Keyring, snapshot []byte) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := Write(&file, keys, manifest, iotest.HalfReader(bytes.NewReader(snapshot))); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func sample(t testing.TB) []byte {
	t.Helper()
	file, err := os.ReadFile("testdata/format-1.backup")
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// verdict reads from a source that gives its last bytes together with EOF, as an HTTP body does.
func verdict(file []byte, keys *pki.Keyring) error {
	_, err := Read(iotest.DataErrReader(bytes.NewReader(file)), keys, io.Discard)
	return err
}

func TestSampleOfFormat1Opens(t *testing.T) {
	var snapshot strings.Builder
	got, err := Read(bytes.NewReader(sample(t)), keyring(t, "home", sampleToken), &snapshot)
	if err != nil || got != manifest || snapshot.String() != sampleSnapshot {
		t.Errorf("got %+v, %q, %v", got, snapshot.String(), err)
	}
	if !bytes.Contains(sample(t), []byte(" "+keyring(t, "home", sampleToken).Fingerprint()+"\n")) {
		t.Error("the token's fingerprint has changed, so a damaged backup would be called another cluster's")
	}
}

func TestRoundTrip(t *testing.T) {
	keys := keyring(t, "home", sampleToken)
	header := len(sample(t)) - sealedChunk
	sizes := []int{0, 1, 3 << 20}
	// One of these leaves no room for padding in the chunk.
	for size := chunkSize - 200; size < chunkSize-100; size++ {
		sizes = append(sizes, size)
	}
	for _, size := range sizes {
		file := written(t, keys, noise(size))
		var snapshot bytes.Buffer
		got, err := Read(bytes.NewReader(file), keys, &snapshot)
		if err != nil || got != manifest || !bytes.Equal(snapshot.Bytes(), noise(size)) {
			t.Fatalf("%d bytes: got %+v, %d bytes, %v", size, got, snapshot.Len(), err)
		}
		if (len(file)-header)%sealedChunk != 0 {
			t.Fatalf("%d bytes: the last chunk is not full", size)
		}
	}
}

func TestOnlyTheFirstLineIsClear(t *testing.T) {
	keys := keyring(t, "home", sampleToken)
	file := written(t, keys, noise(1000))
	if !bytes.HasPrefix(file, []byte("nodeinit-backup 1 home\nage-encryption.org/v1\n")) || bytes.Contains(file, noise(1000)[500:516]) {
		t.Errorf("the file starts with %q, or shows its snapshot", file[:50])
	}
	if size := len(written(t, keys, make([]byte, 8<<20))); size > 2*chunkSize {
		t.Errorf("8 MiB of zeros take %d bytes", size)
	}
}

func TestRefusals(t *testing.T) {
	keys, file := keyring(t, "home", sampleToken), sample(t)
	edited := func(from, to string) []byte { return bytes.Replace(file, []byte(from), []byte(to), 1) }
	const laterLine = "nodeinit-backup 2 home more\n"
	var later bytes.Buffer
	if err := seal(&later, keys, laterLine, strings.NewReader(laterLine)); err != nil {
		t.Fatal(err)
	}
	long := written(t, keys, noise(2*chunkSize))
	last := len(long) - sealedChunk
	first := last - 2*sealedChunk
	for name, c := range map[string]struct {
		file []byte
		keys *pki.Keyring
		want error
		says string
	}{
		"empty":                {nil, keys, ErrNotBackup, "nodeinit backup"},
		"text":                 {[]byte("#cloud-config\n"), keys, ErrNotBackup, "nodeinit backup"},
		"binary":               {make([]byte, 1<<20), keys, ErrNotBackup, "nodeinit backup"},
		"newer, same envelope": {later.Bytes(), keys, ErrNewerFormat, "format 2"},
		"newer, all different": {[]byte("nodeinit-backup 3 home\nwho knows"), keys, ErrNewerFormat, "later nodeinit"},
		"other token":          {file, keyring(t, "home", pki.NewToken()), ErrForeign, `cluster "home"`},
		"other name":           {file, keyring(t, "work", sampleToken), ErrForeign, `cluster "home"`},
		"worker token":         {file, keyring(t, "home", keys.WorkerToken()), pki.ErrWorkerToken, "full token"},
		"edited name":          {edited("home", "work"), keys, ErrAltered, "another backup"},
		"edited format":        {edited(" 1 ", " 2 "), keys, ErrAltered, "another backup"},
		"added word":           {edited("home\n", "home x\n"), keys, ErrAltered, "another backup"},
		"Windows line ends":    {edited("\n", "\r\n"), keys, ErrAltered, "another backup"},
		"trailing byte":        {slices.Concat(file, []byte("\n")), keys, ErrAltered, "another backup"},
		"twice":                {slices.Concat(file, file), keys, ErrAltered, "another backup"},
		"chunk dropped":        {slices.Concat(long[:first+sealedChunk], long[last:]), keys, ErrAltered, "another backup"},
		"endless header":       {edited("-> ", "-> "+strings.Repeat("a", 1<<20)), keys, ErrAltered, "another backup"},
		"last chunk missing":   {long[:last], keys, ErrTruncated, "copy all of it"},
	} {
		if err := verdict(c.file, c.keys); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want %v and %q", name, err, c.want, c.says)
		}
	}
}

func TestEveryCutAndFlipIsNamed(t *testing.T) {
	keys := keyring(t, "home", sampleToken)
	file := written(t, keys, noise(2*chunkSize))
	header := len(file) - 3*sealedChunk
	for at := range file {
		// All of the header and the chunks' edges, and a sample of the rest.
		if fromEdge := (at - header + 20) % sealedChunk; at >= header && fromEdge > 40 && at%997 != 0 {
			continue
		}
		if err := verdict(file[:at], keys); at > 0 && !errors.Is(err, ErrTruncated) {
			t.Errorf("cut at %d: %v", at, err)
		}
		want := ErrAltered
		if at < len(magic) {
			want = ErrNotBackup
		}
		for bit := range 8 {
			if at >= header && bit != at%8 {
				continue
			}
			file[at] ^= 1 << bit
			if err := verdict(file, keys); !errors.Is(err, want) {
				t.Errorf("bit %d of byte %d: %v", bit, at, err)
			}
			file[at] ^= 1 << bit
		}
	}
}

func TestFailuresAroundTheFileAreNotBlamedOnIt(t *testing.T) {
	keys, file := keyring(t, "home", sampleToken), sample(t)
	broken := errors.New("broken")
	for _, at := range []int{0, 10, 100, 1000, len(file)} {
		if _, err := Read(io.MultiReader(bytes.NewReader(file[:at]), iotest.ErrReader(broken)), keys, io.Discard); !errors.Is(err, broken) {
			t.Errorf("a read error at %d: %v", at, err)
		}
	}
	reader, full := io.Pipe()
	reader.CloseWithError(broken)
	if _, err := Read(bytes.NewReader(file), keys, full); !errors.Is(err, broken) {
		t.Errorf("a write error: %v", err)
	}
}

func TestWriteRefusals(t *testing.T) {
	keys := keyring(t, "home", sampleToken)
	var file bytes.Buffer
	if err := Write(&file, keyring(t, "home", keys.WorkerToken()), manifest, strings.NewReader("")); !errors.Is(err, pki.ErrWorkerToken) || file.Len() > 0 {
		t.Errorf("a worker token: %v, and %d bytes", err, file.Len())
	}
	for _, name := range []string{"", "a b", "a\nb"} {
		if err := Write(&file, keys, Manifest{Cluster: name}, strings.NewReader("")); err == nil || file.Len() > 0 {
			t.Errorf("cluster %q: %v, and %d bytes", name, err, file.Len())
		}
	}
	cutOff := io.MultiReader(bytes.NewReader(noise(1<<20)), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := Write(&file, keys, manifest, cutOff); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a snapshot that breaks off: %v", err)
	}
	if err := verdict(file.Bytes(), keys); !errors.Is(err, ErrTruncated) {
		t.Errorf("what a failed Write left: %v", err)
	}
}

// FuzzRead splices bytes into the sample, which keeps inputs small. Only the sample itself may open.
func FuzzRead(f *testing.F) {
	keys, original := keyring(f, "home", sampleToken), sample(f)
	f.Add(uint32(0), uint32(0), []byte{})
	f.Add(uint32(0), uint32(len(original)), original[:300])
	f.Add(uint32(16), uint32(1), []byte("7"))
	f.Add(uint32(45), uint32(0), []byte("-> nodeinit-token\n\n"))
	f.Add(uint32(len(original)), uint32(0), []byte("x"))
	f.Fuzz(func(t *testing.T, at, drop uint32, insert []byte) {
		size := uint32(len(original))
		at = min(at, size)
		file := slices.Concat(original[:at], insert, original[at+min(drop, size-at):])
		_, err := Read(bytes.NewReader(file), keys, io.Discard)
		if (err == nil) != bytes.Equal(file, original) {
			t.Fatalf("got %v", err)
		}
		reasons := []error{nil, ErrNotBackup, ErrNewerFormat, ErrForeign, ErrTruncated, ErrAltered}
		if !slices.ContainsFunc(reasons, func(reason error) bool { return errors.Is(err, reason) }) {
			t.Fatalf("no reason is named: %v", err)
		}
	})
}
