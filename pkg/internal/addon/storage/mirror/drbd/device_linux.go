package drbd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
)

const (
	procFile     = "/proc/drbd"
	setupTimeout = time.Minute
)

// Load fails on a machine that cannot have the kernel's module, as a container.
func Load(ctx context.Context) error {
	if _, err := os.Stat(procFile); err == nil {
		return nil
	}
	_, err := program.Run(ctx, "modprobe", "drbd")
	return err
}

// Available is Load without its cost in memory.
func Available(ctx context.Context) bool {
	_, err := program.Run(ctx, "modprobe", "--dry-run", "drbd")
	return err == nil
}

// Device is a resource of one volume, by its minor number.
type Device int

// Name is the resource's, which the kernel gives its helper.
func (d Device) Name() string { return "mirror" + d.minor() }

// Path is the block device.
func (d Device) Path() string { return "/dev/drbd" + d.minor() }

func (d Device) minor() string { return strconv.Itoa(int(d)) }

func setup(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	output, err := program.Run(ctx, "drbdsetup", args...)
	if err != nil {
		err = fmt.Errorf("%s: %w", args[0], err)
	}
	return output, err
}

// Do runs a command of drbdsetup that takes the device.
func (d Device) Do(ctx context.Context, command string, args ...string) error {
	_, err := setup(ctx, append([]string{command, d.minor()}, args...)...)
	return err
}

// State is zero while the kernel does not have the device.
func (d Device) State() arbiter.State {
	proc, _ := os.ReadFile(procFile) // Without the module there is no device.
	s := parseState(string(proc), int(d))
	if s != (arbiter.State{}) {
		size, _ := os.ReadFile("/sys/block/drbd" + d.minor() + "/size")
		sectors, _ := strconv.ParseInt(strings.TrimSpace(string(size)), 10, 64)
		s.Size = sectors * 512
	}
	return s
}

// LongestHeld returns the age of the oldest write, if the local disk has done its part of that.
func (d Device) LongestHeld() time.Duration {
	requests, _ := os.ReadFile("/sys/kernel/debug/drbd/resources/" + d.Name() + "/volumes/0/oldest_requests") // Without the device there is none.
	return parseLongestHeld(string(requests))
}

// Meta runs a command of drbdmeta on a file of metadata. The device must not be attached.
func (d Device) Meta(ctx context.Context, path string, args ...string) (string, error) {
	return program.Run(ctx, "drbdmeta", append([]string{"--force", d.minor(), "v08", path, "flex-external"}, args...)...)
}

// WriteMeta fills a file of zeros with metadata. With the zero outline the copy is blank, and takes its size as it is attached.
func (d Device) WriteMeta(ctx context.Context, path string, o Outline, whole bool) error {
	if _, err := d.Meta(ctx, path, "--initialize-bitmap=skip", "create-md"); err != nil || o.Size == 0 {
		return err
	}
	text := path + ".txt"
	defer os.Remove(text)
	if err := os.WriteFile(text, []byte(o.metadata(whole)), 0o600); err != nil {
		return err
	}
	_, err := d.Meta(ctx, path, "--initialize-bitmap=skip", "restore-md", text)
	return err
}

// Outline is only good while the device has no connection, which would clear its marks. It takes the file behind the device.
func (d Device) Outline(ctx context.Context, path string) (Outline, error) {
	said, err := setup(ctx, "get-gi", d.minor())
	if err != nil {
		return Outline{}, err
	}
	var current, marked uint64
	if _, err := fmt.Sscanf(said, "%X:%X:", &current, &marked); err != nil {
		return Outline{}, fmt.Errorf("read the UUIDs %q: %w", said, err)
	}
	file, err := os.Open(path)
	if err != nil {
		return Outline{}, err
	}
	defer file.Close()
	// A write that has ended may still be in memory, where it need not count as data.
	if err := file.Sync(); err != nil {
		return Outline{}, err
	}
	o := Outline{Generation: cmp.Or(marked, current), Size: d.State().Size}
	for to := int64(0); ; {
		from, err := file.Seek(to, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return o, nil
		} else if err == nil {
			to, err = file.Seek(from, unix.SEEK_HOLE)
		}
		if err != nil {
			return Outline{}, err
		}
		o.Mark(from, to)
	}
}

// Attach gives the kernel a copy, as a secondary that is not connected.
func (d Device) Attach(ctx context.Context, data, meta string) error {
	if err := errors.Join(Load(ctx), d.Down(ctx)); err != nil {
		return err
	}
	// After a crash this marks what was being written, for the next catch-up.
	if _, err := d.Meta(ctx, meta, "apply-al"); err != nil {
		return err
	}
	for _, args := range [][]string{{"new-resource", d.Name(), "--on-no-data-accessible=io-error"}, {"new-minor", d.Name(), d.minor(), "0"}} {
		if _, err := setup(ctx, args...); err != nil {
			return err
		}
	}
	return d.Do(ctx, "attach", data, meta, "flexible",
		"--fencing=resource-and-stonith", "--on-io-error=detach",
		// A catch-up makes holes where the source has zeros, as after a deletion. It does so only for whole pieces of this size.
		"--rs-discard-granularity=65536", "--discard-zeroes-if-aligned=yes",
		// It keeps little under way, so that other writes to the disk do not queue behind it, and is not starved by them.
		"--c-plan-ahead=5", "--c-fill-target=2M", "--c-min-rate=4M", "--c-max-rate=8M", "--resync-rate=4M")
}

// Down takes all of it from the kernel.
func (d Device) Down(ctx context.Context) error {
	if _, err := os.Stat("/sys/block/drbd" + d.minor()); err != nil {
		_, _ = setup(ctx, "del-resource", d.Name()) // There is one only if Attach was cut short.
		return nil                                  //nolint:nilerr // There is no device.
	}
	_, err := setup(ctx, "down", d.Name())
	return err
}

// Link is how a device is to connect.
type Link struct {
	Own, Peer netip.AddrPort
	// Secret is proved by a challenge, and does not cross the network.
	Secret string
	// Yields makes this copy the one that is overwritten, if both have changed.
	Yields bool
}

// Connect has the kernel search for the peer until it is disconnected.
func (d Device) Connect(ctx context.Context, link Link) error {
	args := []string{
		"connect", d.Name(), link.Own.String(), link.Peer.String(), "--protocol=C", "--cram-hmac-alg=sha256", "--shared-secret=" + link.Secret,
		// The times are in tenths of a second, and the intervals in seconds. A peer that is gone is noticed within 8 s, and one whose disk hangs within 28 s.
		"--timeout=40", "--ping-timeout=30", "--ping-int=5", "--connect-int=5", "--ko-count=7",
		// These pages bound the memory, and allow a catch-up 80 MB a second.
		"--max-buffers=4096",
	}
	if link.Yields {
		args = append(args, "--discard-my-data")
	}
	_, err := setup(ctx, args...)
	return err
}

var addressLine = regexp.MustCompile(`address\s+ipv4 (\S+);`)

// Disconnect does not tell the peer, so that a primary freezes.
func (d Device) Disconnect(ctx context.Context) error {
	shown, err := setup(ctx, "show", d.Name())
	if addresses := addressLine.FindAllStringSubmatch(shown, 2); err == nil && len(addresses) == 2 {
		_, err = setup(ctx, "disconnect", addresses[1][1], addresses[0][1], "--force") // The peer's is shown first.
	}
	return err
}

// Abort has all reads and writes fail. But a frozen write that has reached this copy ends as a success, so its process must be dead.
func (d Device) Abort(ctx context.Context) error {
	if err := d.Disconnect(ctx); err != nil {
		return err
	}
	if !d.State().Disk.Broken() {
		if err := d.Do(ctx, "detach", "--force"); err != nil {
			return err
		}
	}
	return d.Do(ctx, "resume-io")
}
