//go:build linux

package lan

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/vishvananda/netlink"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

// Port is a machine's place on a bridge.
type Port struct {
	Name string `json:"name"`
	Site string `json:"site"`
	MAC  string `json:"mac"`
}

// AddVeth gives the network namespace of a process an eth0 that leads to the port.
func (n Network) AddVeth(port Port, pid int) error {
	return n.InRouter(func() error { return n.addVeth(port, netlink.NsPid(pid)) })
}

func (n Network) addVeth(port Port, peer netlink.NsPid) error {
	mac, err := net.ParseMAC(port.MAC)
	if err != nil {
		return err
	}
	if err := removeLink(port.Name); err != nil {
		return err
	}
	attributes := netlink.NewLinkAttrs()
	attributes.Name = port.Name
	veth := netlink.NewVeth(attributes)
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = "eth0", mac, peer
	return n.attach(veth, port)
}

// AddTap returns a tap that leads to the port, and lasts until it is closed.
func (n Network) AddTap(port Port) (*os.File, error) {
	attributes := netlink.NewLinkAttrs()
	attributes.Name = port.Name
	tap := &netlink.Tuntap{
		LinkAttrs: attributes, Mode: netlink.TUNTAP_MODE_TAP, Queues: 1, NonPersist: true,
		Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR,
	}
	if err := n.InRouter(func() error { return n.attach(tap, port) }); err != nil {
		for _, queue := range tap.Fds {
			_ = queue.Close()
		}
		return nil, err
	}
	return tap.Fds[0], nil
}

func (n Network) attach(link netlink.Link, port Port) error {
	bridge, err := netlink.LinkByName(port.Site)
	if err != nil {
		return fmt.Errorf("finding the bridge %s: %w", port.Site, err)
	}
	if err := netlink.LinkAdd(link); err != nil {
		return fmt.Errorf("making the %s %s: %w", link.Type(), port.Name, err)
	}
	if err := netlink.LinkSetMaster(link, bridge); err != nil || n.IsCut(port.Name) {
		return err
	}
	return netlink.LinkSetUp(link)
}

// RemovePort removes a port now. Left alone, it goes a while after its machine.
func (n Network) RemovePort(name string) error {
	if err := n.InRouter(func() error { return removeLink(name) }); !errors.Is(err, proc.ErrGone) {
		return err
	}
	return nil
}

// withLink calls do if the link exists. Links of a machine vanish at any time.
func withLink(name string, do func(netlink.Link) error) error {
	link, err := netlink.LinkByName(name)
	if err == nil {
		if err = do(link); err != nil {
			if _, findErr := netlink.LinkByName(name); findErr != nil {
				err = findErr
			}
		}
	}
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil
	}
	return err
}

func removeLink(name string) error { return withLink(name, netlink.LinkDel) }

// IsCut reports whether the port's cable is out.
func (n Network) IsCut(name string) bool {
	_, err := os.Stat(n.path(name + ".cut"))
	return err == nil
}

// SetCut pulls the port's cable or plugs it in. It stays so across power cycles.
func (n Network) SetCut(name string, cut bool) error {
	var err error
	set := netlink.LinkSetUp
	if cut {
		err, set = os.WriteFile(n.path(name+".cut"), nil, 0o600), netlink.LinkSetDown
	} else if err = os.Remove(n.path(name + ".cut")); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return err
	}
	return n.InRouter(func() error { return withLink(name, set) })
}
