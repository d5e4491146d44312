//go:build !node

package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// logPeriod is how often progress is written where it cannot be redrawn.
const logPeriod = 5 * time.Second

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
	return &progressBoard{out: out, terminal: isTerminal(out), nodes: map[string]api.Progress{}, loggedAt: time.Now()}
}

// showProgress is for work that has one source. done takes its line off the terminal.
func showProgress(cmd *cobra.Command, node string) (report func(api.Progress), done func()) {
	board := newProgressBoard(cmd.ErrOrStderr())
	return func(p api.Progress) { board.update(node, p) }, func() { board.print(io.Discard, node) }
}

func (b *progressBoard) update(node string, progress api.Progress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.erase()
	if progress.Note != "" && progress.Note != b.nodes[node].Note {
		_, _ = fmt.Fprintf(b.out, "%s: %s\n", oneLine(node), oneLine(progress.Note))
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
		_, _ = fmt.Fprintf(out, "%s: %s\n", oneLine(node), oneLine(line))
	}
}

func (b *progressBoard) erase() {
	if b.drawn > 0 {
		_, _ = fmt.Fprintf(unfiltered(b.out), "\r%*s\r", b.drawn, "")
		b.drawn = 0
	}
}
