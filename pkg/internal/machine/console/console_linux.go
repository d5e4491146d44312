// Package console is the machine's screen and its serial line, used together.
package console

import (
	"bufio"
	"context"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// open returns each of the kernel's consoles, since /dev/console is only the last of them. A screen need not be among them.
func open(mode int) (terminals []*os.File) {
	active, _ := os.ReadFile("/sys/class/tty/console/active") // Then there is still /dev/console.
	for _, name := range append(slices.Compact(slices.Sorted(strings.FieldsSeq("tty0 "+string(active)))), "console") {
		if name == "console" && len(terminals) > 0 {
			break
		}
		if terminal, err := os.OpenFile("/dev/"+name, mode|syscall.O_NOCTTY|syscall.O_NONBLOCK, 0); err == nil {
			terminals = append(terminals, terminal)
		}
	}
	return terminals
}

// Print never waits long for a line whose other end does not read.
func Print(text string) {
	for _, terminal := range open(os.O_WRONLY) {
		_ = terminal.SetWriteDeadline(time.Now().Add(2 * time.Second))
		_, _ = terminal.WriteString(text)
		_ = terminal.Close()
	}
}

// Lines returns what is typed on any of them, until ctx ends.
func Lines(ctx context.Context) <-chan string {
	lines := make(chan string)
	for _, terminal := range open(os.O_RDONLY) {
		context.AfterFunc(ctx, func() { _ = terminal.Close() })
		go func() {
			for typed := bufio.NewScanner(terminal); typed.Scan(); {
				select {
				case lines <- strings.TrimSpace(typed.Text()):
				case <-ctx.Done():
				}
			}
		}()
	}
	return lines
}
