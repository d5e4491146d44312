// Package program runs one of the image's programs to its end.
package program

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// timeout only ends the wait for a disk that hangs.
const timeout = 10 * time.Minute

// Run returns what a program has printed, or an error with its complaint.
func Run(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if failed, exited := errors.AsType[*exec.ExitError](err); exited {
		return string(output), fmt.Errorf("%s: %.300s (%w)", program, strings.Join(strings.Fields(string(failed.Stderr)), " "), err)
	}
	return string(output), err
}
