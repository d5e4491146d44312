package setup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/redact"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/netplan"
)

const (
	generator   = "/usr/libexec/netplan/generate"
	netplanFile = "run/netplan/50-seed.yaml"
	// appliedFile is written last, so a daemon that dies half-way starts again.
	appliedFile = "run/nodeinit/network/applied.yaml"
	adapterPoll = 5 * time.Second
	// lateAdapters is how long an optional adapter on USB is given to appear.
	lateAdapters = 2 * time.Minute
)

// CheckNetwork has netplan's generator judge a configuration, in a folder of its own.
// A trial that cannot be made is not held against the seed.
func CheckNetwork(ctx context.Context, config *netplan.Config) error {
	err := tryGenerator(ctx, config)
	if err == nil {
		return nil
	}
	// The generator names its own file, which the user has never seen.
	text := redact.New(config.Passwords()...).Text(err.Error())
	if _, reason, refused := strings.Cut(text, "Error in network definition: "); refused {
		return errors.New("netplan refuses it: " + reason)
	}
	if exit, ran := errors.AsType[*exec.ExitError](err); ran && exit.Exited() && !strings.Contains(text, "cannot create") {
		return errors.New("netplan refuses it: " + text)
	}
	slog.Warn("cannot check the network's configuration", "error", text)
	return nil
}

func tryGenerator(ctx context.Context, config *netplan.Config) error {
	file, _, err := config.ForMachine(nil)
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "netplan-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	trial := system{root: folder}
	if _, err := trial.put(netplanFile, file, 0o600); err != nil {
		return err
	}
	return runCommand(ctx, generator, "--root-dir", folder)
}

// Network applies the seed's network-config. Adapters that it does not name keep the image's DHCP.
type Network struct {
	Config *netplan.Config
	Health *health.Reporter

	settled bool
	// configured holds the links that a later pass leaves alone. One that udev renames late counts as new.
	configured []string
}

// Apply leaves the network alone if it has this configuration already.
func (n *Network) Apply(ctx context.Context) {
	if n.Config == nil {
		return
	}
	links, err := physicalLinks()
	var file []byte
	var absent []string
	if err == nil {
		file, absent, err = n.Config.ForMachine(adaptersOf(links))
	}
	if err == nil {
		err = thisMachine.setNetwork(ctx, file, slices.DeleteFunc(slices.Clone(links), n.isConfigured))
	}
	for _, link := range links {
		if err == nil && !n.isConfigured(link) {
			n.configured = append(n.configured, link.Attrs().Name)
		}
	}
	switch {
	case err != nil:
		n.Health.Set(failure(fmt.Errorf("cannot set up the network: %w", err)))
	case len(absent) > 0:
		n.Health.Set(adapterMissing(absent, adaptersOf(links)))
	default:
		n.Health.Clear()
	}
	n.settled = err == nil && len(absent) == 0 && len(links) > 0
}

func (n *Network) isConfigured(link netlink.Link) bool {
	return slices.Contains(n.configured, link.Attrs().Name)
}

// Run waits for adapters that are late.
func (n *Network) Run(ctx context.Context) error {
	for began := time.Now(); n.Config != nil && (!n.settled || time.Since(began) < lateAdapters) && watch.Wait(ctx, adapterPoll); {
		n.Apply(ctx)
	}
	return nil
}

func adapterMissing(absent []string, adapters []netplan.Adapter) health.Condition {
	var present []string
	for _, adapter := range adapters {
		present = append(present, strings.TrimSpace(adapter.Name+" "+adapter.MAC))
	}
	return health.Condition{
		Code:   health.AdapterMissing,
		Cause:  fmt.Sprintf("network-config has %s, which is none of this machine's adapters (%s)", strings.Join(absent, ", "), strings.Join(present, ", ")),
		Remedy: "Correct the name or MAC address there, and run `nodeinit apply --machine`. Until then, wired adapters that it does not name use DHCP.",
	}
}

func physicalLinks() ([]netlink.Link, error) {
	links, err := netlink.LinkList()
	links = slices.DeleteFunc(links, func(link netlink.Link) bool {
		containersOwn := link.Type() == "veth" && link.Attrs().Name == "eth0"
		return !containersOwn && (link.Type() != "device" || link.Attrs().EncapType != "ether")
	})
	slices.SortFunc(links, func(a, b netlink.Link) int { return cmp.Compare(a.Attrs().Index, b.Attrs().Index) })
	return links, err
}

func adaptersOf(links []netlink.Link) (adapters []netplan.Adapter) {
	for _, link := range links {
		attrs := link.Attrs()
		adapters = append(adapters, netplan.Adapter{Name: attrs.Name, MAC: attrs.PermHWAddr.String(), Wireless: thisMachine.has("sys/class/net/" + attrs.Name + "/phy80211")})
	}
	return adapters
}

func (s system) setNetwork(ctx context.Context, file []byte, links []netlink.Link) error {
	if applied, _ := os.ReadFile(s.path(appliedFile)); bytes.Equal(applied, file) {
		return nil
	}
	slog.Info("applying network-config")
	if _, err := s.put(netplanFile, file, 0o600); err != nil {
		return err
	}
	if err := s.runAll(ctx, []string{generator}, []string{"systemctl", "daemon-reload"}); err != nil {
		return err
	}
	networkd := []string{"systemd-networkd.socket", "systemd-networkd.service"}
	err := s.run(ctx, append([]string{"systemctl", "stop"}, networkd...)...)
	for _, link := range links {
		err = errors.Join(err, unconfigure(link))
	}
	if s.has("run/udev/control") {
		// udev renames an adapter and sets its MTU only as it appears.
		err = errors.Join(err, s.runAll(ctx, []string{"udevadm", "control", "--reload"},
			[]string{"udevadm", "trigger", "--action=add", "--subsystem-match=net"}, []string{"udevadm", "settle", "--timeout=30"}))
	}
	if s.has("run/systemd/system/netplan-regdom.service") {
		networkd = append(networkd, "netplan-regdom.service")
	}
	// Trying again would take the links down again, for a fault that may last.
	if err != nil {
		slog.Warn("cannot prepare every adapter", "error", err)
	}
	// Even if the daemon is stopping, the machine must not stay without its network.
	if err := s.run(context.WithoutCancel(ctx), append([]string{"systemctl", "--no-block", "start"}, networkd...)...); err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	_, err = s.put(appliedFile, file, 0o600)
	return err
}

func (s system) runAll(ctx context.Context, commands ...[]string) error {
	for _, command := range commands {
		if err := s.run(ctx, command...); err != nil {
			return err
		}
	}
	return nil
}

// unconfigure takes away the lease that the adapter got before the seed was read, which networkd would keep.
func unconfigure(link netlink.Link) error {
	addresses, err := netlink.AddrList(link, netlink.FAMILY_V4)
	for _, address := range slices.Backward(addresses) {
		err = errors.Join(err, netlink.AddrDel(link, &address))
	}
	return errors.Join(err, netlink.LinkSetDown(link))
}
