//go:build linux

package proc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Isolated runs do on a thread that is thrown away afterwards, so that do may
// change its namespaces and capabilities. Goroutines that it starts run elsewhere.
func Isolated(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread never ends and would keep the namespaces alive. Holding it forces another.
			defer runtime.UnlockOSThread()
			result <- Isolated(do)
			return
		}
		result <- do()
	}()
	return <-result
}

// InNetwork runs do in a network namespace.
func InNetwork(namespace *os.File, do func() error) error {
	return Isolated(func() error {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("entering a network namespace: %w", err)
		}
		return do()
	})
}

// Enter runs do in those namespaces of the recorded process that the CLONE_NEW flags name.
func (r Record) Enter(namespaces int, do func() error) error {
	process, err := r.Open()
	if err != nil {
		return err
	}
	defer process.Close()
	return Isolated(func() error {
		// A thread that shares its root folder with others cannot change mount namespace.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := unix.Setns(process.fd, namespaces); errors.Is(err, unix.ESRCH) {
			return ErrGone
		} else if err != nil {
			return fmt.Errorf("entering the namespaces of process %d: %w", process.PID, err)
		}
		return do()
	})
}

// Dial connects to a numeric address from the network namespace of the recorded process.
func (r Record) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = r.Enter(unix.CLONE_NEWNET, func() error {
		// With a single address, net makes the socket on the calling thread.
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}
