package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

// Client is the host on the LAN that sees this machine's files. Commands on it
// start in the seed folder, with nodeinit and the image's kubectl on PATH.
const Client = "client"

// Router is the router and the switch, whose bridges are named after the sites.
// Commands on it are this machine's programs, in that network namespace.
const Router = "router"

// ClientAddress is the client's address.
const ClientAddress = "10.77.0.2"

// Command is a program to run. Nil streams are empty or discarded.
type Command struct {
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Exec runs a command as root on a machine, the Client or the Router, and returns
// its exit status. An error means that it could not be run to its end.
func (l *Lab) Exec(ctx context.Context, name string, command Command) (int, error) {
	if len(command.Args) == 0 {
		return 0, invalid("there is no command to run")
	}
	r, err := l.loadRunning()
	if err != nil {
		return 0, err
	}
	if name == Client {
		cmd, err := l.startOnClient(ctx, command)
		if err != nil {
			return 0, err
		}
		return proc.ExitStatus(ctx, cmd)
	}
	if name == Router {
		cmd := proc.Command(command).Prepare(ctx, "/", []string{"PATH=" + proc.SystemPath})
		if err := l.network().InRouter(cmd.Start); err != nil {
			return 0, err
		}
		return proc.ExitStatus(ctx, cmd)
	}
	machines, err := r.find(name)
	if err != nil {
		return 0, err
	}
	machine := l.driver(r, machines[0])
	if !machine.Running() {
		return 0, fmt.Errorf("%s is off; power it on with `nodeinit lab on %[1]s`", name)
	}
	status, err := machine.Exec(ctx, proc.Command(command))
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return status, nil
}

// Background starts a command on the Client and leaves it running until Down.
// It returns the file that gets its output.
func (l *Lab) Background(args ...string) (log string, err error) {
	if len(args) == 0 {
		return "", invalid("there is no command to run")
	}
	if _, err := l.loadRunning(); err != nil {
		return "", err
	}
	output, err := os.CreateTemp(l.dir, filepath.Base(args[0])+"-*.log")
	if err != nil {
		return "", err
	}
	defer func() { _ = output.Close() }()
	cmd, err := l.startOnClient(context.Background(), Command{Args: args, Stdout: output, Stderr: output})
	if err != nil {
		return "", err
	}
	go func() { _ = cmd.Wait() }()
	return output.Name(), nil
}

func (l *Lab) startOnClient(ctx context.Context, command Command) (*exec.Cmd, error) {
	for name, target := range map[string]string{"nodeinit": l.binary, "kubectl": l.kubectlPath()} {
		if err := replaceLink(target, l.path("bin", name)); err != nil {
			return nil, err
		}
	}
	// The host's proxy cannot be reached from the LAN.
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasSuffix(strings.ToLower(name), "_proxy")
	})
	path := slices.DeleteFunc([]string{l.path("bin"), os.Getenv("PATH"), proc.SystemPath}, func(part string) bool { return part == "" })
	env = append(env, "PATH="+strings.Join(path, ":"), "PWD="+l.SeedDir(), l.kubectlCache())
	cmd := proc.Command(command).Prepare(ctx, l.SeedDir(), env)
	return cmd, l.network().StartOnClient(cmd)
}

func replaceLink(target, link string) error {
	if current, _ := os.Readlink(link); current == target {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
		return err
	}
	return renameio.Symlink(target, link)
}

// DialContext connects from the Client, resolving names through the lab's DNS.
func (l *Lab) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return l.network().DialContext(ctx, network, address)
}

// Listen takes TCP connections on a port of the Client, for a server that the machines are to call.
func (l *Lab) Listen(port int) (net.Listener, error) { return l.network().Listen(port) }

// NameClient makes the lab's DNS resolve these names to the Client's address.
func (l *Lab) NameClient(ctx context.Context, names ...string) error {
	for _, name := range names {
		if len(name) > 253 || slices.ContainsFunc(strings.Split(name, "."), func(label string) bool { return !dnsLabel.MatchString(label) }) ||
			strings.Trim(name, "0123456789.") == "" {
			return invalid("%q is not a DNS name; write it in lower case, as in api.example.net", name)
		}
	}
	return l.change(ctx, func(r *record) error {
		r.ClientNames = slices.Compact(slices.Sorted(slices.Values(append(r.ClientNames, names...))))
		return l.commit(ctx, r)
	})
}
