//go:build linux

package vm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

// Exec runs a command as root, once the machine has booted.
func (m Machine) Exec(ctx context.Context, command proc.Command) (int, error) {
	client, err := m.connect(ctx)
	if err != nil {
		return 0, err
	}
	defer func() { _ = client.Close() }()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	go keepAlive(client)
	session, err := client.NewSession()
	if err != nil {
		return 0, err
	}
	session.Stdin, session.Stdout, session.Stderr = command.Stdin, command.Stdout, command.Stderr
	line := "cd / && exec env -i PATH=" + proc.SystemPath + " HOME=/root LANG=C.UTF-8 SYSTEMD_PAGER="
	for _, arg := range command.Args {
		line += " '" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	err = session.Run(line)
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus(), nil
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	if err != nil {
		return 0, fmt.Errorf("the machine went away during the command: %w", err)
	}
	return 0, nil
}

// keepAlive ends a connection whose machine has rebooted. The port stays open
// then, but the new sshd answers a request with bytes that break the stream.
func keepAlive(client *ssh.Client) {
	for {
		time.Sleep(5 * time.Second)
		silence := time.AfterFunc(time.Minute, func() { _ = client.Close() })
		_, _, err := client.SendRequest("keepalive@openssh.com", true, nil)
		if silence.Stop(); err != nil {
			return
		}
	}
}

// Dial connects from the machine, by TCP only. The connection ends with the context.
func (m Machine) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	client, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = client.Close() })
	conn, err := client.DialContext(ctx, network, address)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return tunnel{conn, client}, nil
}

// tunnel frees its channel when it is closed.
type tunnel struct {
	net.Conn
	client *ssh.Client
}

func (t tunnel) Close() error { return t.client.Close() }
