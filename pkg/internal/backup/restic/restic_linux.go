// Package restic runs restic on a repository that another machine serves.
package restic

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
)

// Repository is one, for the length of a job.
type Repository struct {
	store    repository.Store
	password string
	// dir has the socket and the locks.
	dir, cache string
	server     *http.Server
	// Report takes the bytes that are done, and their total so far.
	Report func(done, total int64)
}

// Open serves a store to restic, from a new folder in runDir. Without a cache, restic keeps none.
func Open(ctx context.Context, store repository.Store, password, runDir, cache string) (*Repository, error) {
	if err := os.MkdirAll(runDir, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(runDir, "")
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", filepath.Join(dir, "socket"))
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	r := &Repository{store: store, password: password, dir: dir, cache: cache, Report: func(int64, int64) {}}
	r.server = &http.Server{Handler: repository.Handler(layout{routed(store, repository.Folder{Dir: dir})}, nil)}
	go func() { _ = r.server.Serve(listener) }() // It ends with Close.
	return r, nil
}

// Close ends what Open began.
func (r *Repository) Close() { _, _ = r.server.Close(), os.RemoveAll(r.dir) }

// routed lays the files out as restic does in a folder or a bucket, so that it can read them there.
// Locks stay here: the leader gives a repository one job at a time, and a power cut then leaves none behind.
func routed(store, locks repository.Store) repository.Store {
	return repository.Routed(func(name string) (repository.Store, string) {
		if strings.HasPrefix(name, "locks/") {
			return locks, name
		}
		if id, isPack := strings.CutPrefix(name, "data/"); isPack && len(id) > 2 {
			return store, path.Join("data", id[:2], id)
		}
		return store, name
	})
}

// layout lists files without the folders that routed puts them in.
type layout struct{ repository.Store }

func (l layout) List(ctx context.Context, folder string) ([]repository.Entry, error) {
	entries, err := l.Store.List(ctx, folder)
	for i := range entries {
		entries[i].Name = path.Base(entries[i].Name)
	}
	return entries, err
}

// call is one run of restic.
type call struct {
	args []string
	dir  string
	// in, if set, writes its input. restic is killed if that fails, or it would store what it has got so far.
	in func(io.Writer) error
	// out takes its output, which is otherwise read as lines of JSON.
	out io.Writer
}

// message is a line of restic's JSON.
type message struct {
	BytesDone     int64  `json:"bytes_done"`
	BytesRestored int64  `json:"bytes_restored"`
	TotalBytes    int64  `json:"total_bytes"`
	Processed     int64  `json:"total_bytes_processed"`
	Snapshot      string `json:"snapshot_id"`
	// Message and Error are in what it writes about a failure.
	Message string `json:"message"`
	Error   struct {
		Message string `json:"message"`
	} `json:"error"`
}

// run returns the last line.
func (r *Repository) run(ctx context.Context, c call) (last message, _ error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	cache := "--no-cache"
	if r.cache != "" {
		cache = "--cache-dir=" + r.cache
	}
	// It gives way to everything, and is the first to go if memory runs out.
	cmd := exec.CommandContext(ctx, "choom", slices.Concat([]string{
		"-n", "1000", "--", "nice", "-n", "19", "ionice", "-c", "2", "-n", "7",
		"restic", "--json", cache, "--cleanup-cache", "--pack-size=8", "--option=rest.connections=2",
	}, c.args)...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "TMPDIR=" + r.dir, "GOMAXPROCS=2", "GOGC=25", "RESTIC_PROGRESS_FPS=2",
		"RESTIC_REPOSITORY=rest:http+unix://" + filepath.Join(r.dir, "socket") + ":/", "RESTIC_PASSWORD=" + r.password,
	}
	var complaint firstLine
	cmd.Dir, cmd.Stderr, cmd.Stdout, cmd.WaitDelay = c.dir, &complaint, c.out, 5*time.Second
	// The daemon's group may use the disk space that is reserved for etcd.
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{}}
	}
	var (
		lines io.Reader = http.NoBody
		input io.WriteCloser
		err   error
	)
	if c.out == nil {
		lines, err = cmd.StdoutPipe()
	}
	if c.in != nil && err == nil {
		input, err = cmd.StdinPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return last, err
	}
	if c.in != nil {
		go func() {
			if err := c.in(input); err == nil {
				_ = input.Close()
			} else if !errors.Is(err, syscall.EPIPE) {
				cancel(err)
			}
		}()
	}
	for scanner := bufio.NewScanner(lines); scanner.Scan(); {
		var line message
		if json.Unmarshal(scanner.Bytes(), &line) == nil {
			if last = line; line.TotalBytes+line.BytesDone > 0 {
				r.Report(line.BytesDone+line.BytesRestored, line.TotalBytes)
			}
		}
	}
	_, _ = io.Copy(io.Discard, lines) // A line may have been too long.
	return last, explain(ctx, cmd.Wait(), complaint)
}

func explain(ctx context.Context, err error, complaint firstLine) error {
	const someUnread = 3
	failed, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case exited && failed.ExitCode() == someUnread:
		return incomplete(complaint.String())
	case exited && failed.ExitCode() < 0:
		return fmt.Errorf("restic was killed, as it is when the node runs out of memory (%w)", err)
	}
	return fmt.Errorf("restic: %s (%w)", complaint.String(), err)
}

// incomplete is a backup without some files, which have mostly vanished.
type incomplete string

func (i incomplete) Error() string { return "restic could not read every file: " + string(i) }
func (incomplete) Unwrap() error   { return fs.ErrNotExist }

// firstLine keeps the start of what restic complains of. The rest follows from that.
type firstLine []byte

func (f *firstLine) Write(p []byte) (int, error) {
	*f = append(*f, p[:min(len(p), 2000-len(*f))]...)
	return len(p), nil
}

func (f firstLine) String() string {
	line, _, _ := strings.Cut(strings.TrimSpace(string(f)), "\n")
	var m message
	if json.Unmarshal([]byte(line), &m) == nil {
		line = m.Message + m.Error.Message
	}
	return fmt.Sprintf("%.300s", line)
}
