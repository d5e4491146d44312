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
	"path/filepath"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

// Network is the network of one lab, known by the folder that holds its records.
type Network struct{ Dir string }

func (n Network) path(name string) string { return filepath.Join(n.Dir, name) }

// The client process holds both the client's namespaces and the router's.
func (n Network) client() proc.Record { return proc.Record(n.path("client.pid")) }

// Running reports whether the network exists. It does not after the host has rebooted.
func (n Network) Running() bool { return n.client().Alive() }

// Stop removes whatever there is of the network. Machines must be off.
func (n Network) Stop(ctx context.Context) error {
	return errors.Join(n.removeUplink(ctx), n.dnsmasq().Kill(), n.client().Kill())
}

// newRouter makes the router's namespace, with a bridge for each site.
func newRouter() (namespace *os.File, err error) {
	err = proc.Isolated(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("making a network namespace: %w; the lab needs CAP_SYS_ADMIN, so no unprivileged container", err)
		}
		if err := errors.Join(setUp("lo"), setSysctl("ipv4/ip_forward", "1"), setSysctl("bridge/bridge-nf-call-iptables", "0")); err != nil {
			return err
		}
		for i, site := range Sites {
			// Without an address of its own, a bridge changes it as ports come and go.
			attributes := netlink.NewLinkAttrs()
			attributes.Name, attributes.HardwareAddr = site.Name, net.HardwareAddr{2, 0x77, 0, 0, 0, byte(i + 1)}
			if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attributes, MulticastSnooping: new(false)}); err != nil {
				return fmt.Errorf("making a bridge: %w", err)
			}
			if err := setAddress(site.Name, netip.PrefixFrom(site.host(routerHost), site.Subnet.Bits())); err != nil {
				return err
			}
		}
		namespace, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	return namespace, err
}

func (n Network) openRouter() (*os.File, error) {
	client, err := n.client().Open()
	if err != nil {
		return nil, fmt.Errorf("finding the lab's router: %w", err)
	}
	defer client.Close()
	router, err := os.Open(client.Path(fmt.Sprintf("fd/%d", routerDescriptor)))
	if err == nil && client.Wait(0) {
		_ = router.Close()
		return nil, fmt.Errorf("finding the lab's router: %w", proc.ErrGone)
	}
	return router, err
}

// InRouter runs do in the router's network namespace.
func (n Network) InRouter(do func() error) error {
	router, err := n.openRouter()
	if err != nil {
		return err
	}
	defer func() { _ = router.Close() }()
	return proc.InNetwork(router, do)
}

// setSysctl sets a value of the calling thread's network namespace, if the kernel has it.
func setSysctl(name, value string) error {
	if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func setUp(name string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("finding %s: %w", name, err)
	}
	return netlink.LinkSetUp(link)
}

func setAddress(name string, address netip.Prefix) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("finding %s: %w", name, err)
	}
	network := &net.IPNet{IP: address.Addr().AsSlice(), Mask: net.CIDRMask(address.Bits(), 32)}
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: network}); err != nil {
		return fmt.Errorf("giving %s the address %s: %w", name, address, err)
	}
	return netlink.LinkSetUp(link)
}

func setDefaultRoute(gateway netip.Addr) error {
	return netlink.RouteAdd(&netlink.Route{Gw: gateway.AsSlice()})
}

// PrepareSite sets up a site's NAT, if it has one. It is done for the first machine there, so that other labs need no nft.
func (n Network) PrepareSite(ctx context.Context, name string) error {
	if site, _ := FindSite(name); !site.NAT {
		return nil
	}
	return n.InRouter(func() error {
		return Nft.Run(ctx, fmt.Sprintf(`add table ip %[1]s; flush table ip %[1]s;
			add chain ip %[1]s out { type nat hook postrouting priority srcnat; }; add rule ip %[1]s out iifname %[1]s oifname != %[1]s masquerade;
			add chain ip %[1]s in { type filter hook forward priority filter; }; add rule ip %[1]s in oifname %[1]s iifname != %[1]s ct state new drop`, name))
	})
}
