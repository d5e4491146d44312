//go:build linux

package lan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

// ClientHelper is the kind of helper that RunClient serves.
const ClientHelper = "client"

// The client's PID namespace is what lets `down` end everything that was ever started on it.
const clientNamespaces = unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS

// What the client process inherits after its report.
const (
	routerDescriptor = 4 + iota
	listenerDescriptor
)

// ClientSpec is what the client process is told.
type ClientSpec struct {
	Network Network `json:"network"`
	// RootDevice holds the image's root. The client keeps it mounted, so that
	// all container machines share one page cache.
	RootDevice string `json:"rootDevice"`
}

// RootDir is where the client sees the image's root.
func (n Network) RootDir() string { return n.path("root") }

// Start makes the router and the client. It returns the loopback address on
// the host that leads to an API server.
func (n Network) Start(ctx context.Context, binary, rootDevice string) (netip.AddrPort, error) {
	if err := os.MkdirAll(n.RootDir(), 0o700); err != nil {
		return netip.AddrPort{}, err
	}
	router, err := newRouter()
	if err != nil {
		return netip.AddrPort{}, err
	}
	defer func() { _ = router.Close() }()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return netip.AddrPort{}, err
	}
	defer func() { _ = listener.Close() }()
	socket, err := listener.File()
	if err != nil {
		return netip.AddrPort{}, err
	}
	defer func() { _ = socket.Close() }()

	helper, err := proc.NewHelper(binary, ClientHelper, ClientSpec{Network: n, RootDevice: rootDevice})
	if err != nil {
		return netip.AddrPort{}, err
	}
	defer helper.Close()
	helper.ExtraFiles = append(helper.ExtraFiles, router, socket)
	helper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: clientNamespaces}
	if err := proc.Detach(helper.Cmd, n.client(), n.path("client.log")); err != nil {
		return netip.AddrPort{}, fmt.Errorf("starting the client host: %w", err)
	}
	if err := helper.Await(ctx); err != nil {
		return netip.AddrPort{}, err
	}
	return netip.ParseAddrPort(listener.Addr().String())
}

// RunClient is PID 1 of the client. It never returns without an error.
func RunClient(spec ClientSpec, report proc.Report) error {
	if os.Getpid() != 1 {
		return errors.New("only `lab up` can start the client host")
	}
	// Orphans are reaped by the kernel, and signals from the client's own programs do no harm.
	signal.Ignore(unix.SIGCHLD, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	router := os.NewFile(routerDescriptor, "router")
	defer func() { _ = router.Close() }()
	listener, err := net.FileListener(os.NewFile(listenerDescriptor, "listener"))
	if err != nil {
		return err
	}
	n := spec.Network
	if err := n.mountClient(spec.RootDevice); err != nil {
		return err
	}
	port := Port{Name: "client", Site: Sites[0].Name, MAC: "02:77:00:00:01:02"}
	if err := proc.InNetwork(router, func() error { return n.addVeth(port, netlink.NsPid(1)) }); err != nil {
		return err
	}
	err = errors.Join(
		unix.Sethostname([]byte("client")),
		setUp("lo"),
		setAddress("eth0", netip.PrefixFrom(ClientAddress, Sites[0].Subnet.Bits())),
		setDefaultRoute(RouterAddress),
	)
	if err != nil {
		return err
	}
	if err := errors.Join(report.Ready(), report.Close()); err != nil {
		return err
	}
	return n.forward(listener)
}

func (n Network) mountClient(rootDevice string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("separating the client's mounts from the host's: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting the client's /proc: %w", err)
	}
	if err := unix.Mount(rootDevice, n.RootDir(), "erofs", unix.MS_RDONLY, ""); err != nil {
		return fmt.Errorf("mounting the image's root: %w; the host's kernel needs erofs (modprobe erofs)", err)
	}
	// The host's name service may ask a daemon on the host, which knows nothing of the lab.
	nsswitch, _ := os.ReadFile("/etc/nsswitch.conf")
	for name, content := range map[string][]byte{
		"resolv.conf":   fmt.Appendf(nil, "nameserver %s\n", RouterAddress),
		"nsswitch.conf": regexp.MustCompile(`(?m)^hosts:.*$`).ReplaceAll(nsswitch, []byte("hosts: files dns")),
	} {
		if err := os.WriteFile(n.path(name), content, 0o644); err != nil {
			return err
		}
		if err := unix.Mount(n.path(name), "/etc/"+name, "", unix.MS_BIND, ""); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("giving the client its own %s: %w", name, err)
		}
	}
	return nil
}

// StartOnClient starts a command on the client. The caller must wait for it,
// or the client cannot end.
func (n Network) StartOnClient(cmd *exec.Cmd) error {
	proc.KeepDescriptors()
	return n.client().Enter(clientNamespaces, cmd.Start)
}

// ClientPath returns the path by which the host reaches a file as the client sees it.
func (n Network) ClientPath(path string) (string, error) {
	client, err := n.client().Open()
	if err != nil {
		return "", err
	}
	defer client.Close()
	return client.Path("root" + path), nil
}

// DialContext connects from the client, and resolves names through the router.
func (n Network) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if _, err := netip.ParseAddr(host); err != nil {
		resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return n.client().Dial(ctx, network, netip.AddrPortFrom(RouterAddress, 53).String())
		}}
		found, err := resolver.LookupNetIP(ctx, "ip4", host)
		if err != nil {
			return nil, err
		}
		host = found[0].Unmap().String()
	}
	return n.client().Dial(ctx, network, net.JoinHostPort(host, port))
}

// Listen takes TCP connections on a port of the client.
func (n Network) Listen(port int) (listener net.Listener, err error) {
	err = n.client().Enter(unix.CLONE_NEWNET, func() error {
		listener, err = net.ListenTCP("tcp4", &net.TCPAddr{Port: port})
		return err
	})
	return listener, err
}
