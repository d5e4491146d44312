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
	// listedFor is how long a machine that has given up stays in the status, and how long an approval lasts.
	listedFor = time.Hour
	// silence is how long an installer may be quiet, before it counts as rebooted.
	silence = 30 * time.Second
	// mostMachines bounds the list, since anybody on the LAN can add to it.
	mostMachines = 256
)

// roster has the machines that boot from the network, by MAC address. It lasts for one term.
type roster map[string]newcomer

type newcomer struct {
	api.Newcomer
	// at is when it was approved, or else when it was last heard.
	at time.Time
	// seed is kept from the approval until the installer shows that it has arrived.
	seed []byte
}

func (r roster) expire(now time.Time) {
	maps.DeleteFunc(r, func(_ string, n newcomer) bool {
		return now.Sub(n.at) > listedFor || n.State == api.NewcomerInstalling && now.Sub(n.at) > silence
	})
}

// put makes room at the cost of the machine that has waited longest.
func (r roster) put(n newcomer) {
	if _, known := r[n.MAC]; !known && len(r) >= mostMachines {
		waiting := slices.DeleteFunc(slices.Collect(maps.Values(r)), func(n newcomer) bool { return n.State != api.NewcomerWaiting })
		if len(waiting) > 0 {
			delete(r, slices.MinFunc(waiting, func(a, b newcomer) int { return a.at.Compare(b.at) }).MAC)
		} else if n.State == api.NewcomerWaiting {
			return
		}
	}
	n.Name = "new-" + strings.ReplaceAll(n.MAC[len("00:00:00:"):], ":", "")
	r[n.MAC] = n
}

// discover reports whether to make an offer, which only an approved machine gets. Whatever else a machine were given could change it:
// shim stores revocations in the firmware, and some firmware stops at its menu when a loader gives up.
func (r roster) discover(now time.Time, mac, arch string, obstacle error) bool {
	n := r[mac]
	if n.seed == nil {
		n = newcomer{Newcomer: api.Newcomer{MAC: mac, State: api.NewcomerWaiting}, at: now}
	} else if obstacle == nil {
		n.State = api.NewcomerBooting
	}
	if n.Arch, n.Note = arch, ""; obstacle != nil {
		n.Note = obstacle.Error()
	}
	r.put(n)
	return n.seed != nil && obstacle == nil
}

// started notes that a system on a machine asks for an address. So the machine was not blank.
func (r roster) started(mac string) {
	if r[mac].State == api.NewcomerWaiting {
		delete(r, mac)
	}
}

// admits reports whether a machine may call the leader.
func (r roster) admits(mac string) bool {
	return r[mac].State == api.NewcomerBooting || r[mac].State == api.NewcomerInstalling
}

// knock returns the seed, until a note shows that it has arrived.
func (r roster) knock(now time.Time, mac string, k wire.Knock) (seed []byte) {
	n := r[mac]
	if r.admits(mac) && k.Note != "" {
		n.State, n.at, n.seed = api.NewcomerInstalling, now, nil
		n.Note = health.Printable(fmt.Sprintf("%.1000s", strings.Join(strings.Fields(k.Note), " ")))
		r.put(n)
	}
	if n.State != api.NewcomerBooting {
		return nil
	}
	return n.seed
}

// approve takes a name or a MAC address.
func (r roster) approve(now time.Time, machine string, seed []byte) (api.Newcomer, error) {
	var fitting []newcomer
	if mac, err := net.ParseMAC(machine); err == nil && len(mac) == 6 {
		n := r[mac.String()]
		n.MAC = mac.String()
		fitting = append(fitting, n)
	}
	for _, n := range r {
		if strings.EqualFold(n.Name, machine) {
			fitting = append(fitting, n)
		}
	}
	switch {
	case len(fitting) == 0:
		return api.Newcomer{}, rpc.BadRequest("no machine named %q has tried to boot from the network; `nodeinit status` lists those that have", machine)
	case len(fitting) > 1:
		return api.Newcomer{}, rpc.BadRequest("%d machines are named %s: approve yours by its MAC address", len(fitting), machine)
	}
	n := fitting[0]
	if n.at, n.seed = now, seed; n.State != api.NewcomerBooting {
		n.State = api.NewcomerApproved
	}
	r.put(n)
	return r[n.MAC].Newcomer, nil
}

func (r roster) list() (all []api.Newcomer) {
	for _, n := range r {
		all = append(all, n.Newcomer)
	}
	slices.SortFunc(all, func(a, b api.Newcomer) int { return cmp.Compare(a.MAC, b.MAC) })
	return all
}
