// Package s3test runs a real S3 server for tests: rclone's, over TLS and with
// signatures checked. It has no telemetry and opens no connection of its own.
package s3test

import (
	"crypto/rand"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/test/certtest"
)

const startTimeout = time.Minute

// Server is an S3 server with one empty bucket.
type Server struct {
	// S3 is how a node reaches the bucket.
	S3 config.S3
	// Command runs the server in the foreground until it is killed. Its paths are absolute.
	Command []string
	// BucketDir holds each object as a plain file.
	BucketDir string
}

// Prepare sets a server up in dir, for the caller to run at the address.
func Prepare(t testing.TB, address netip.AddrPort, dir string) *Server {
	t.Helper()
	dir, err := filepath.Abs(dir)
	check(t, err)
	s := &Server{S3: config.S3{
		Endpoint: "https://" + address.String(), Bucket: "backups", Region: "us-east-1",
		AccessKey: config.Secret(rand.Text()), SecretKey: config.Secret(rand.Text()),
	}}
	buckets := filepath.Join(dir, "buckets")
	s.BucketDir = filepath.Join(buckets, s.S3.Bucket)
	check(t, os.MkdirAll(s.BucketDir, 0o700))
	cert, certFile, keyFile := certtest.Write(t, dir, address.Addr().String())
	s.S3.CA = cert
	s.Command = []string{
		// rclone takes flags and remotes from the environment and the user's configuration too.
		"env", "-i", "HOME=" + dir, program(t), "serve", "s3", buckets, "--config", os.DevNull,
		"--addr", address.String(), "--cert", certFile, "--key", keyFile,
		"--auth-key", string(s.S3.AccessKey) + "," + string(s.S3.SecretKey),
		// With none, rclone spins for each folder in the bucket.
		"--dir-cache-time", "1s",
	}
	return s
}

var listening = regexp.MustCompile(`https://127\.0\.0\.1:[1-9]\d*/`)

// Start runs a server on a free loopback port until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	dir := t.TempDir()
	s := Prepare(t, netip.MustParseAddrPort("127.0.0.1:0"), dir)
	s.Command = append(s.Command, "--dir-cache-time", "0s") // Files that a test puts into the bucket show at once.
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, err)
	defer log.Close()
	server := exec.CommandContext(t.Context(), s.Command[0], s.Command[1:]...)
	server.Stdout, server.Stderr = log, log
	check(t, server.Start())
	exited := make(chan struct{})
	go func() {
		_ = server.Wait() // It ends by being killed.
		close(exited)
	}()
	t.Cleanup(func() { <-exited })

	deadline := time.After(startTimeout)
	for waiting := true; ; {
		output, err := os.ReadFile(log.Name())
		check(t, err)
		if endpoint := listening.Find(output); endpoint != nil {
			s.S3.Endpoint = strings.TrimSuffix(string(endpoint), "/")
			return s
		}
		if !waiting {
			t.Fatalf("the S3 server did not start:\n%s", output)
		}
		select {
		case <-exited:
			waiting = false
		case <-deadline:
			waiting = false
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Objects returns the bucket's keys in order. One may still be on its way in.
func (s *Server) Objects(t testing.TB) []string {
	t.Helper()
	var keys []string
	check(t, fs.WalkDir(os.DirFS(s.BucketDir), ".", func(key string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() {
			keys = append(keys, key)
		}
		return err
	}))
	return keys
}

// program returns rclone's path, and installs it first if need be.
func program(t testing.TB) string {
	t.Helper()
	// The Makefile sets this for the suites that run as root, whose cache is not the user's.
	if path := os.Getenv("NODEINIT_RCLONE"); path != "" {
		return path
	}
	dir, err := os.Getwd()
	check(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		script := filepath.Join(dir, "scripts", "tool.sh")
		if _, err := os.Stat(script); err != nil {
			continue
		}
		install := exec.CommandContext(t.Context(), script, "rclone")
		install.Stderr = t.Output()
		path, err := install.Output()
		check(t, err)
		return strings.TrimSpace(string(path))
	}
	t.Fatal("scripts/tool.sh, which installs the S3 server, is not above this folder: run the test inside the checkout")
	return ""
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("S3 server: %v", err)
	}
}
