package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
	"github.com/nodeinit/nodeinit/test/s3test"
)

func eventually(t *testing.T, m *machine, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting; the conditions are %q", m.trouble())
		}
	}
}

func leaderOf(t *testing.T, s3 config.S3) *machine {
	m := newMachine(t, config.Backup{Every: 200 * time.Millisecond, Keep: 2, S3: &s3})
	m.leading.Store(true)
	return m.on()
}

func TestS3KeepsTheLatestBackups(t *testing.T) {
	server := s3test.Start(t)
	server.S3.Prefix = "clusters/a/"
	dir := filepath.Join(server.BucketDir, server.S3.Prefix)
	must(t, os.MkdirAll(dir, 0o700))
	for name, content := range map[string]string{
		"home-0000000040-20990101T000000Z-00c0ffee.backup":    "old",
		"home-0000000041-20990101T000000Z-00c0ffef.backup":    "old",
		"home-by-hand.backup":                                 "mine",
		"../home-0000000001-20260101T000000Z-00c0ffee.backup": "mine",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	m := leaderOf(t, server.S3)
	eventually(t, m, func() bool { return !strings.Contains(contents(t, dir), "old") })
	m.etcdDown.Store(true)
	eventually(t, m, func() bool {
		remote, local := strings.Fields(contents(t, dir)), strings.Fields(contents(t, m.dir))
		return len(remote) == 3 && remote[1] == local[len(local)-1] && remote[2] == "mine"
	})
	if objects := server.Objects(t); contents(t, filepath.Dir(dir)) != "mine" || objects[0] < "clusters/a/home-0000000042" {
		t.Errorf("the bucket has %q", objects)
	}
}

func TestS3StoresALargeFileWholeWithoutARegion(t *testing.T) {
	server := s3test.Start(t)
	server.S3.Region = ""
	b, err := OpenBucket(server.S3, outbound.Proxy{})
	must(t, err)
	data := make([]byte, 20<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	must(t, b.Put(t.Context(), "large", bytes.NewReader(data), int64(len(data))))
	if stored, err := os.ReadFile(filepath.Join(server.BucketDir, "large")); err != nil || !bytes.Equal(stored, data) {
		t.Errorf("got %d bytes, %v", len(stored), err)
	}
}

func TestS3MistakesAreNamed(t *testing.T) {
	server := s3test.Start(t)
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "cannot look up "+string(server.S3.AccessKey), http.StatusServiceUnavailable)
	}))
	t.Cleanup(broken.Close)
	for name, c := range map[string]struct {
		edit func(*config.S3)
		want string
	}{
		"secret key": {func(s *config.S3) { s.SecretKey = "mistyped" }, "Check accessKey, secretKey"},
		"access key": {func(s *config.S3) { s.AccessKey = "mistyped" }, "Check accessKey, secretKey"},
		"bucket":     {func(s *config.S3) { s.Bucket = "absent" }, "Create the bucket"},
		"no ca":      {func(s *config.S3) { s.CA = "" }, "backup.s3.ca"},
		"server":     {func(s *config.S3) { s.Endpoint = broken.URL }, "Check the S3 server"},
	} {
		t.Run(name, func(t *testing.T) {
			// The right keys in the environment must not help.
			t.Setenv("AWS_ACCESS_KEY_ID", string(server.S3.AccessKey))
			t.Setenv("AWS_SECRET_ACCESS_KEY", string(server.S3.SecretKey))
			s3 := server.S3
			c.edit(&s3)
			m := leaderOf(t, s3)
			eventually(t, m, func() bool { return m.trouble() != "" && m.taken.Load() >= 2 })
			m.expectTrouble(c.want)
			if trouble := m.trouble(); strings.Contains(trouble, string(s3.AccessKey)) || len(server.Objects(t)) > 0 {
				t.Errorf("the bucket has %q, and the conditions are %q", server.Objects(t), trouble)
			}
		})
	}
}

func TestS3FollowsNoRedirect(t *testing.T) {
	var followed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { followed.Store(true) }))
	defer elsewhere.Close()
	server := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer server.Close()
	b, err := OpenBucket(config.S3{Endpoint: server.URL, Bucket: "backups", Region: "us-east-1", AccessKey: "a", SecretKey: "b"}, outbound.Proxy{})
	must(t, err)
	if _, err := b.Files(t.Context(), ""); err == nil || followed.Load() {
		t.Errorf("got %v; followed: %t", err, followed.Load())
	}
}

func TestS3TakesTheSeedsProxy(t *testing.T) {
	var asked atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.Host == "s3.test")
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	b, err := OpenBucket(config.S3{Endpoint: "http://s3.test", Bucket: "backups", Region: "us-east-1", AccessKey: "a", SecretKey: "b"}, outbound.Proxy{URL: proxy.URL})
	must(t, err)
	if _, err := b.Files(t.Context(), ""); !asked.Load() {
		t.Errorf("the proxy was not asked: %v", err)
	}
}

// This dials nothing.

func TestTheBucketHoldsRepositoriesBesideTheBackups(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	server := s3test.Start(t)
	server.S3.Prefix = "home/"
	b, err := OpenBucket(server.S3, outbound.Proxy{})
	must(t, err)
	if none, err := b.List(ctx, "c-1/index/"); err != nil || len(none) > 0 {
		t.Fatalf("an empty bucket has %v: %v", none, err)
	}
	for _, name := range []string{"c-1-objects", "c-1/index/a", "c-1/restic/a/data/00/pack"} {
		must(t, b.Put(ctx, name, io.LimitReader(strings.NewReader("0123456789"), 10), 10))
	}
	top, err := b.Files(ctx, "c-")
	must(t, err)
	below, err := b.List(ctx, "c-1/restic/")
	must(t, err)
	content, length, err := b.Get(ctx, "c-1/index/a", 8, 1000)
	must(t, err)
	end, err := io.ReadAll(content)
	must(t, errors.Join(err, content.Close()))
	if got := fmt.Sprint(top, below, length, string(end)); got != "[{c-1-objects 10}] [{a/data/00/pack 10}] 289" {
		t.Errorf("got %s", got)
	}
	if _, err := b.Size(ctx, "c-1/restic/a/config"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("of a missing file it says %v", err)
	}
}
