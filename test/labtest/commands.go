//go:build linux

package labtest

import (
	"context"
	"fmt"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/lab"
)

// ExitError is the failure of a command that ran.
type ExitError struct {
	Args           []string
	Status         int
	Stdout, Stderr string
}

func (e *ExitError) Error() string {
	return fmt.Sprintf("%q exited with %d:\n%s%s", e.Args, e.Status, e.Stdout, e.Stderr)
}

func (c *Cluster) run(ctx context.Context, node, input string, args []string) (string, error) {
	var stdout, stderr strings.Builder
	status, err := c.Lab.Exec(ctx, node, lab.Command{Args: args, Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr})
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s", args, err, stderr.String())
	} else if status != 0 {
		err = &ExitError{Args: args, Status: status, Stdout: stdout.String(), Stderr: stderr.String()}
	}
	return strings.TrimSpace(stdout.String()), err
}

// TryExec runs a command on a machine or on lab.Client, and returns its trimmed
// standard output. A status other than 0 is an *ExitError.
func (c *Cluster) TryExec(node string, args ...string) (string, error) {
	ctx, cancel := c.context()
	defer cancel()
	return c.run(ctx, node, "", args)
}

// Exec is TryExec for a command that must succeed.
func (c *Cluster) Exec(node string, args ...string) string {
	c.t.Helper()
	return c.ExecInput(node, "", args...)
}

// ExecInput is Exec with standard input.
func (c *Cluster) ExecInput(node, input string, args ...string) (output string) {
	c.t.Helper()
	c.do(func(ctx context.Context) (err error) {
		output, err = c.run(ctx, node, input, args)
		return err
	})
	return output
}

// Background leaves a command running on the client, and returns the path of its log.
func (c *Cluster) Background(args ...string) string {
	c.t.Helper()
	log, err := c.Lab.Background(args...)
	c.must(err)
	return log
}

// TryNodeinit runs the operator's command on the client, in the lab's seed folder.
func (c *Cluster) TryNodeinit(args ...string) (string, error) {
	return c.TryExec(lab.Client, append([]string{"nodeinit"}, args...)...)
}

// Nodeinit is TryNodeinit for a command that must succeed.
func (c *Cluster) Nodeinit(args ...string) string {
	c.t.Helper()
	return c.Exec(lab.Client, append([]string{"nodeinit"}, args...)...)
}
