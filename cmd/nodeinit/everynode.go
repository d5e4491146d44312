package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/nodeinit/nodeinit/pkg/api"
)

const (
	// nodesAtOnce keeps a large cluster from swamping its registry or the operator's link.
	nodesAtOnce = 8
	// logPeriod is how often progress is written where it cannot be redrawn.
	logPeriod = 5 * time.Second
)

// nodeJob is work for one node.
type nodeJob[T any] func(ctx context.Context, client *api.Client, host string, report func(api.Progress)) (T, error)

// onEveryNode runs a job on all of the cluster's nodes, and prints each one's
// result as it comes. It goes on past a failure, and returns at least one result or an error.
func onEveryNode[T any](cmd *cobra.Command, where target, job nodeJob[T], describe func(T) []string) ([]T, error) {
	c, err := where.connect(cmd.Context())
	if err != nil {
		return nil, err
	}
	// Only the leader knows every node.
	if _, err := c.leader(); err != nil {
		return nil, err
	}
	board := newProgressBoard(cmd.ErrOrStderr())
	results, errs := make([]T, len(c.status.Nodes)), make([]error, len(c.status.Nodes))
	var jobs errgroup.Group
	jobs.SetLimit(nodesAtOnce)
	for i, node := range c.status.Nodes {
		jobs.Go(func() error {
			if errs[i] = errors.New("it does not answer"); !node.Has(codeNodeSilent) {
				results[i], errs[i] = job(cmd.Context(), c.Client, node.Address, func(p api.Progress) { board.update(node.Name, p) })
			}
			if errs[i] != nil {
				board.print(cmd.ErrOrStderr(), node.Name, errs[i].Error())
			} else {
				board.print(cmd.OutOrStdout(), node.Name, describe(results[i])...)
			}
			return nil
		})
	}
	_ = jobs.Wait() // The errors are in errs.
	var failed []string
	for i, node := range c.status.Nodes {
		if errs[i] != nil {
			failed = append(failed, node.Name)
		}
	}
	if len(failed) > 0 {
		return nil, fmt.Errorf("that failed on %s; it is safe to run again", strings.Join(failed, ", "))
	}
	return results, nil
}

// progressBoard sums the nodes' progress in one line, which a terminal gets redrawn.
type progressBoard struct {
	out      io.Writer
	terminal bool

	mu       sync.Mutex
	nodes    map[string]api.Progress
	loggedAt time.Time
	// drawn is the length of the line that is on the terminal.
	drawn int
}

func newProgressBoard(out io.Writer) *progressBoard {
	file, isFile := out.(*os.File)
	return &progressBoard{out: out, terminal: isFile && term.IsTerminal(int(file.Fd())), nodes: map[string]api.Progress{}, loggedAt: time.Now()}
}

func (b *progressBoard) update(node string, progress api.Progress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	if progress.Note != "" && progress.Note != b.nodes[node].Note {
		_, _ = fmt.Fprintf(b.out, "%s: %s\n", node, progress.Note)
	}
	b.nodes[node] = progress
	var done, total int64
	for _, p := range b.nodes {
		done, total = done+p.Done, total+p.Total
	}
	if total <= 0 || done < 0 {
		return
	}
	const width = 30
	filled := int(min(done, total) * width / total)
	line := fmt.Sprintf("[%-*s] %s of %s", width, strings.Repeat("=", filled), humanize.Bytes(uint64(done)), humanize.Bytes(uint64(total)))
	if b.terminal {
		b.drawn, _ = io.WriteString(b.out, line)
	} else if time.Since(b.loggedAt) > logPeriod {
		b.loggedAt = time.Now()
		_, _ = fmt.Fprintln(b.out, line)
	}
}

func (b *progressBoard) print(out io.Writer, node string, lines ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	for _, line := range lines {
		_, _ = fmt.Fprintf(out, "%s: %s\n", node, line)
	}
}

func (b *progressBoard) erase() {
	if b.drawn > 0 {
		_, _ = fmt.Fprintf(b.out, "\r%*s\r", b.drawn, "")
		b.drawn = 0
	}
}
