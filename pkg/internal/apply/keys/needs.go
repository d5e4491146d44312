package keys

import (
	"reflect"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// Needs is what a machine must do for a change to take effect.
type Needs struct {
	// Restarts are units, sorted. Each is restarted only where it runs.
	Restarts []string `json:"restarts,omitempty"`
	Reboot   bool     `json:"reboot,omitempty"`
	// Watch is true if it restarts nothing, and may still harm the machine.
	Watch bool `json:"watch,omitempty"`
}

// Disturbs is false of a change that has passed as soon as it is made.
func (n Needs) Disturbs() bool { return len(n.Restarts) > 0 || n.Reboot || n.Watch }

// NeedsOf returns what it takes a machine to go from one seed to another, which differ in the named keys.
// It leaves out the cluster's settings, which do not wait for a machine's turn.
func NeedsOf(names []string, before, after *seed.Seed) (needs Needs) {
	for _, name := range names {
		if key := Named(name); !key.IsSetting() {
			more := key.Needs(before, after)
			needs = Needs{append(needs.Restarts, more.Restarts...), needs.Reboot || more.Reboot, needs.Watch || more.Watch}
		}
	}
	slices.Sort(needs.Restarts)
	needs.Restarts = slices.Compact(needs.Restarts)
	return needs
}

// Needs returns what a change of this key takes.
func (k Key) Needs(before, after *seed.Seed) Needs {
	switch edge := after.Config.Role == config.RoleEdge; k.Name {
	case Role:
		return Needs{Reboot: edge || before.Config.Role == config.RoleEdge}
	case Peers:
		// They may be its only way to the cluster, and only a boot shows that they lead there.
		return Needs{Reboot: edge}
	case Files:
		return filesNeed(before.Host.Files, after)
	}
	return Needs{Restarts: k.Restarts, Reboot: k.Reboots}
}

var (
	// readAtBoot also has the folder of networkd, whose files can cut a machine off.
	readAtBoot = []string{"/etc/containerd/", "/etc/modprobe.d/", "/etc/systemd/network/", "/etc/udev/"}
	// kernelKeeps what these have set, also when a line is taken out.
	kernelKeeps = []string{"/etc/modules-load.d/", "/etc/sysctl.d/"}
)

func filesNeed(before []hostconf.File, after *seed.Seed) (needs Needs) {
	consider := func(files, others []hostconf.File, folders []string) {
		for _, file := range files {
			if slices.ContainsFunc(others, func(other hostconf.File) bool { return reflect.DeepEqual(other, file) }) {
				continue
			}
			under := func(folder string) bool { return strings.HasPrefix(file.Path, folder) }
			needs.Reboot, needs.Watch = needs.Reboot || slices.ContainsFunc(folders, under), needs.Watch || slices.ContainsFunc(kernelKeeps, under)
			for component, flags := range after.Config.ExtraArgs {
				if file.IsNamedIn(flags) {
					needs.Restarts = append(needs.Restarts, string(component))
				}
			}
		}
	}
	consider(after.Host.Files, before, readAtBoot)
	consider(before, after.Host.Files, slices.Concat(readAtBoot, kernelKeeps))
	slices.Sort(needs.Restarts)
	needs.Restarts = slices.Compact(needs.Restarts)
	return needs
}

// Harmless reports whether no change to the key can keep a machine from working.
func (k Key) Harmless() bool {
	return k.IsSetting() || len(k.Restarts) == 0 && !k.Reboots && k.Name != Role && k.Name != Peers && k.Name != Files
}
