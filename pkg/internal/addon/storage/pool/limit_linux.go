package pool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
)

// commitPeriod is how often btrfs brings its figures up to date.
const commitPeriod = 30 * time.Second

// group is btrfs's count of one volume. Its ID outlasts a change of the volume's path.
type group struct {
	id             string
	counted, limit int64
}

func (s *Set) groupOf(ctx context.Context, path string, exact bool) (g group, _ error) {
	args := []string{"qgroup", "show", "--raw", "-r", "-f", path}
	if exact {
		args = append(args, "--sync")
	}
	table, err := program.Run(ctx, "btrfs", args...)
	if err != nil {
		return g, err
	}
	for line := range strings.Lines(table) {
		// The columns are the group, what it refers to, what it alone does, and the limit.
		if fields := strings.Fields(line); len(fields) >= 4 && strings.HasPrefix(fields[0], "0/") {
			g.id = s.IDOf(path) + "/" + fields[0]
			g.limit, _ = strconv.ParseInt(fields[3], 10, 64) // It may be "none".
			g.counted, err = strconv.ParseInt(fields[1], 10, 64)
			return g, err
		}
	}
	return g, fmt.Errorf("btrfs does not count what %s holds", path)
}

// accountOf returns the zero account for a volume whose size this run of the daemon has not been told.
func (s *Set) accountOf(g group) account {
	stored, _ := s.accounts.Load(g.id)
	a, _ := stored.(account)
	return a
}

func setLimit(ctx context.Context, path string, limit int64) error {
	return btrfs(ctx, "qgroup", "limit", strconv.FormatInt(limit, 10), path)
}

// Limit sets the size of the volume at a path, unless it has a larger one.
func (s *Set) Limit(ctx context.Context, path string, size int64) error {
	s.limiting.Lock()
	defer s.limiting.Unlock()
	g, err := s.groupOf(ctx, path, false)
	a, size := s.accountOf(g), max(size, LeastLimit)
	if err != nil || a.size >= size {
		return err
	}
	a.credited = a.credited || g.limit > size
	a.size = size
	limit := max(a.limit(), g.limit)
	if limit != g.limit {
		if err := errors.Join(setLimit(ctx, path, limit), btrfs(ctx, "filesystem", "sync", path)); err != nil {
			return err
		}
	}
	s.accounts.Store(g.id, a)
	return nil
}

// Use returns what the volume at a path holds, and its limit, which is zero if it has none.
// Unless it is to be exact, it leaves out the last commitPeriod of writing, and costs the disk nothing.
func (s *Set) Use(ctx context.Context, path string, exact bool) (used, limit int64, _ error) {
	g, err := s.groupOf(ctx, path, exact)
	used, limit = s.useOf(g)
	return used, limit, err
}

// LastUse is Use as it was within the last commitPeriod, and runs no program. It is zero for a volume that is yet to be measured.
func (s *Set) LastUse(path string) (used, limit int64) { return s.useOf(s.groups.Get()[path]) }

func (s *Set) useOf(g group) (used, limit int64) {
	if a := s.accountOf(g); a.size > 0 {
		return a.held(g.counted), a.size
	}
	return g.counted, g.limit
}

// credit measures a volume's files, and gives it the limit that follows.
func (s *Set) credit(ctx context.Context, path string) error {
	total, failure := program.Run(ctx, "du", "--summarize", "--block-size=1", path)
	var files int64
	if _, err := fmt.Sscan(total, &files); err != nil { // du also fails for a file that is deleted meanwhile, and counts the rest.
		return errors.Join(err, failure)
	}
	s.limiting.Lock()
	defer s.limiting.Unlock()
	g, err := s.groupOf(ctx, path, true)
	a := s.accountOf(g)
	if err != nil || a.size == 0 {
		return err
	}
	a.credited, a.counted, a.files = true, g.counted, files
	if err = setLimit(ctx, path, a.limit()); err == nil {
		s.accounts.Store(g.id, a)
	}
	return err
}

func (s *Set) keepAccounts(ctx context.Context) {
	for watch.Wait(ctx, commitPeriod) {
		groups := map[string]group{}
		for _, path := range s.Volumes() {
			g, err := s.groupOf(ctx, path, false)
			if err == nil && s.accountOf(g).due(g.counted) {
				err = s.credit(ctx, path)
			}
			if err != nil {
				slog.Debug("cannot measure a volume", "path", path, "error", err)
				g = s.groups.Get()[path]
			}
			groups[path] = g
		}
		s.groups.Set(groups)
	}
}
