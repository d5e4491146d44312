package netboot

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// Firmware asks again between these times, unless it has been offered something to boot.
	soonestRepeat, latestRepeat = 500 * time.Millisecond, 70 * time.Second
	// bootTime is for loading the installer, and silence is how long one that runs may be quiet.
	bootTime, silence = 15 * time.Minute, time.Minute
	approvalTime      = time.Hour
	// mostMachines bounds each list, since anybody on the LAN can add to them.
	mostMachines = 256
)

// roster is what the leader knows of machines that boot from the network. It lasts for one term.
type roster struct {
	// asked, booting, passed and approvals are by MAC address, and running is by name.
	asked   map[string]time.Time
	booting map[string]boot
	// passed have said that they hold another system.
	passed    map[string]time.Time
	running   map[string]installer
	approvals map[string]approval
}

type boot struct {
	at         time.Time
	arch, note string
}

type installer struct {
	wire.Knock
	at time.Time
}

type approval struct {
	at time.Time
	// name is the one installer that gets the seed. If it is empty, that is the first with the MAC address.
	name string
	seed []byte
}

func newRoster() *roster {
	return &roster{map[string]time.Time{}, map[string]boot{}, map[string]time.Time{}, map[string]installer{}, map[string]approval{}}
}

func (r *roster) expire(now time.Time) {
	maps.DeleteFunc(r.asked, func(_ string, at time.Time) bool { return now.Sub(at) > latestRepeat })
	maps.DeleteFunc(r.booting, func(_ string, b boot) bool { return now.Sub(b.at) > bootTime })
	maps.DeleteFunc(r.running, func(_ string, i installer) bool { return now.Sub(i.at) > silence })
	maps.DeleteFunc(r.approvals, func(_ string, a approval) bool { return now.Sub(a.at) > approvalTime })
}

// put reports whether there was room.
func put[T any](list map[string]T, key string, value T) bool {
	if _, known := list[key]; !known && len(list) >= mostMachines {
		return false
	}
	list[key] = value
	return true
}

// discover reports whether to make an offer. Waiting for the second call leaves the first to any other boot server.
func (r *roster) discover(now time.Time, mac string) bool {
	if r.isApproved(mac) {
		return true
	}
	first, repeated := r.asked[mac]
	if !repeated {
		put(r.asked, mac, now)
	}
	_, passed := r.passed[mac]
	return repeated && now.Sub(first) >= soonestRepeat && !passed
}

// settle notes that a machine has taken somebody's offer.
func (r *roster) settle(mac string) { delete(r.asked, mac) }

// pass notes a machine that has gone on to its own disk. One with another system is not answered again.
func (r *roster) pass(now time.Time, mac string, foreign bool) {
	if delete(r.booting, mac); foreign {
		put(r.passed, mac, now)
	}
}

func (r *roster) isApproved(mac string) bool {
	_, approved := r.approvals[mac]
	return approved
}

// knock returns the seed, if it is this installer's.
func (r *roster) knock(now time.Time, k wire.Knock) (seed []byte) {
	k.Arch, k.Model, k.Note = tidy(k.Arch, 10), tidy(k.Model, 60), tidy(k.Note, 1000)
	if delete(r.booting, k.MAC); !put(r.running, k.Name(), installer{k, now}) {
		return nil
	}
	a, approved := r.approvals[k.MAC]
	if !approved || cmp.Or(a.name, k.Name()) != k.Name() {
		return nil
	}
	// It is kept until the installer shows that it has arrived.
	if k.Note != "" {
		delete(r.approvals, k.MAC)
		return nil
	}
	r.approvals[k.MAC] = approval{a.at, k.Name(), a.seed}
	return a.seed
}

func tidy(text string, length int) string {
	return health.Printable(fmt.Sprintf("%.*s", length, strings.Join(strings.Fields(text), " ")))
}

// approve takes a name or a MAC address.
func (r *roster) approve(now time.Time, machine string, seed []byte) (api.Newcomer, error) {
	mac, isMAC := plainMAC(machine)
	fitting := slices.DeleteFunc(slices.Collect(maps.Values(r.running)), func(i installer) bool { return i.MAC != mac && i.Name() != strings.ToLower(machine) })
	approved := api.Newcomer{MAC: mac, State: api.NewcomerApproved}
	switch {
	case len(fitting) > 1:
		return approved, rpc.BadRequest("%d machines claim the MAC address %s: approve yours by the name on its screen", len(fitting), mac)
	case len(fitting) == 1 && fitting[0].Note != "":
		return approved, rpc.BadRequest("%s has its seed already; to give it another, reboot it", fitting[0].Name())
	case len(fitting) == 1:
		approved.Name, approved.MAC = fitting[0].Name(), fitting[0].MAC
	case !isMAC:
		return approved, rpc.BadRequest("no machine named %q has booted from the network; `nodeinit status` lists those that have", machine)
	}
	if !put(r.approvals, approved.MAC, approval{now, approved.Name, seed}) {
		return approved, rpc.BadRequest("%d approvals are open already", mostMachines)
	}
	return approved, nil
}

func plainMAC(text string) (_ string, sound bool) {
	mac, err := net.ParseMAC(text)
	if err != nil || len(mac) != 6 {
		return "", false
	}
	return mac.String(), true
}

func (r *roster) list() (all []api.Newcomer) {
	for name, i := range r.running {
		n := api.Newcomer{Name: name, MAC: i.MAC, Arch: i.Arch, Model: i.Model, State: api.NewcomerWaiting, Note: i.Note}
		if i.Note != "" {
			n.State = api.NewcomerInstalling
		} else if r.approvals[i.MAC].name == name {
			n.State = api.NewcomerApproved
		}
		all = append(all, n)
	}
	for mac, b := range r.booting {
		all = append(all, api.Newcomer{MAC: mac, Arch: b.arch, State: api.NewcomerBooting, Note: b.note})
	}
	for mac, a := range r.approvals {
		if _, booting := r.booting[mac]; a.name == "" && !booting {
			all = append(all, api.Newcomer{MAC: mac, State: api.NewcomerApproved})
		}
	}
	slices.SortFunc(all, func(a, b api.Newcomer) int { return cmp.Or(cmp.Compare(a.MAC, b.MAC), cmp.Compare(a.Name, b.Name)) })
	return all
}
