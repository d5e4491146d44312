//go:build linux

package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// SystemPath is where a Debian system keeps its programs.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Command is a program to run on a machine. Nil streams are empty or discarded.
type Command struct {
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Prepare returns the command with env(1) in front, which finds the program on
// the given PATH in whichever mount namespace it is started, and gives 126 or
// 127 as a shell does.
func (c Command) Prepare(ctx context.Context, dir string, env []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/usr/bin/env", append([]string{"--"}, c.Args...)...)
	cmd.Dir, cmd.Env = dir, env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, c.Stdout, c.Stderr
	// A child left in the background may keep the output open.
	cmd.WaitDelay = time.Second
	return cmd
}

// ExitStatus waits for a started command. Death by a signal gives 128 plus its number.
func ExitStatus(ctx context.Context, cmd *exec.Cmd) (int, error) {
	err := cmd.Wait()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return 0, nil
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return 0, err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}

// Program is a program that the host must have.
type Program struct{ Name, DebianPackage string }

// Find returns the program's path. It also looks where root's programs are,
// since su and sudo may leave those off PATH.
func (p Program) Find() (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH") + ":" + SystemPath) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, p.Name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed; install it (on Debian: apt-get install %s)", p.Name, p.DebianPackage)
}

// Run runs the program to its end, and puts its output in the error if it fails.
func (p Program) Run(ctx context.Context, args ...string) error {
	path, err := p.Find()
	if err != nil {
		return err
	}
	if output, err := exec.CommandContext(ctx, path, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", p.Name, err, bytes.TrimSpace(output))
	}
	return nil
}

// Require names every one of the programs that is missing.
func Require(programs ...Program) error {
	var missing []error
	for _, program := range programs {
		_, err := program.Find()
		missing = append(missing, err)
	}
	return errors.Join(missing...)
}

// Poll calls done at short intervals until it returns true or an error.
func Poll(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Tail returns the last lines of a log, for an error message.
func Tail(path string) string {
	content, _ := os.ReadFile(path)
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")
	return strings.Join(lines[max(len(lines)-10, 0):], "\n")
}
