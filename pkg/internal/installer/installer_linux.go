package installer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/console"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/slots"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// The media, as the boot loader names them. Any other is a CD.
const (
	fromStick   = "stick"
	fromNetwork = "network"
)

type installer struct {
	medium string
	typed  <-chan string
	// note passes a message on to whoever has no screen.
	note func(text string)
}

// Run returns nil when the machine should reboot. On a stick, store leaves the last message for a laptop to read.
func Run(ctx context.Context, store func(text string) error) error {
	i := &installer{medium: argument("medium"), note: func(string) {}}
	if i.medium == "" {
		return errors.New("this machine has not booted from an installer: make one with `nodeinit flash --installer`")
	}
	i.typed = console.Lines(ctx)
	read := func() (*seed.Seed, error) { return seed.Read(filepath.Join(slots.Dir, "nodeinit-seed")) }
	switch i.medium {
	case fromStick:
		i.note = func(text string) { _ = store(text) } // It may be write-protected.
	case fromNetwork:
		leader := newLeader(argument("server"))
		i.say("Asking the cluster for the seed.")
		files, err := leader.fetchSeed(ctx)
		if err != nil {
			i.say(err.Error())
			return nil //nolint:nilerr // The next boot finds the next leader.
		}
		defer leader.tell(ctx)
		i.note, read = leader.note, func() (*seed.Seed, error) { return seed.Parse(files) }
	}
	for {
		s, err := read()
		if err == nil {
			err = i.install(ctx, s)
		}
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		i.say(fmt.Sprintf("It has failed: %v\nPress Enter to try again.", err))
		select {
		case <-i.typed:
		case <-ctx.Done():
		}
	}
}

func (i *installer) install(ctx context.Context, s *seed.Seed) error {
	target, err := i.awaitDisk(ctx, s.Config)
	if err != nil {
		return err
	}
	i.say("Installing on " + target.String() + ".")
	source, err := i.openBundle()
	if err != nil {
		return err
	}
	defer source.Close()
	if err := fill(ctx, target, bufio.NewReader(source), s.Files); err != nil {
		return fmt.Errorf("%s: %w", target.Name, err)
	}
	result := "Installed on " + target.String() + ", and read back. The machine reboots."
	if err := addBootEntry(ctx, target); err != nil {
		result += fmt.Sprintf("\nThe firmware took no boot entry (%v). If it does not start that disk, choose it in its settings.", err)
	}
	i.say(result)
	return nil
}

// openBundle returns the running system. From a CD or the network, the initrd has left it as three files.
func (i *installer) openBundle() (io.ReadCloser, error) {
	own, err := slots.Open(slots.Dir)
	if err != nil {
		return nil, err
	}
	from, to := io.Pipe()
	go func() {
		if i.medium == fromStick {
			to.CloseWithError(own.Copy(own.Running, to))
			return
		}
		to.CloseWithError(errors.Join(copyFile(to, "label"), copyFile(to, "boot-a"), copyFile(to, "root-a")))
	}()
	return from, nil
}

func copyFile(to io.Writer, name string) error {
	file, err := os.Open(filepath.Join(slots.Dir, name))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

func (i *installer) say(text string) {
	lines := strings.Split(text, "\n")
	for n, line := range lines {
		lines[n] = health.Printable(line) // A disk chooses its own name.
	}
	text = strings.Join(lines, "\n")
	console.Print("\n--- nodeinit installer ---\n" + text + "\n")
	i.note(text)
}

// listen returns false if nothing was typed in time.
func (i *installer) listen(ctx context.Context, timeout time.Duration) (line string, typed bool) {
	select {
	case line = <-i.typed:
		return line, true
	case <-time.After(timeout):
	case <-ctx.Done():
	}
	return "", false
}

// argument returns one of ours from the kernel's command line.
func argument(name string) string {
	line, _ := os.ReadFile("/proc/cmdline") // Then this is no installer.
	for word := range strings.FieldsSeq(string(line)) {
		if value, found := strings.CutPrefix(word, "nodeinit."+name+"="); found {
			return value
		}
	}
	return ""
}
