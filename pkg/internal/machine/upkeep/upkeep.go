// Package upkeep looks after a machine's hostname, memory and clock.
package upkeep

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/host"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	upkeepPeriod = 5 * time.Second
	// The kernel keeps a part of the memory, so these lie below the 512 MiB and 1 GiB that must be fitted.
	workerMemory = 400 << 20
	voterMemory  = 800 << 20
	memoryFloor  = 40 << 20
)

// Upkeep looks after the machine: its hostname, its memory and its clock.
type Upkeep struct {
	FQDN           watch.View[string]
	Self           watch.View[wire.Report]
	Assignment     watch.View[wire.Assignment]
	Memory, Name   *health.Reporter
	SetClockSynced func(bool)
}

// Run checks now and then until ctx ends.
func (u *Upkeep) Run(ctx context.Context) error {
	named := ""
	for {
		assignment, changed := u.Assignment.Watch()
		full, fullChanged := u.FQDN.Watch()
		if name := cmp.Or(assignment.Name, u.Self.Get().Name); name+" "+full != named {
			err := host.SetHostname(name, full)
			if u.Name.Set(setupFailed("set the hostname", err)); err == nil {
				named = name + " " + full
			}
		}
		if available, total, err := host.Memory(); err == nil {
			u.Memory.Set(checkMemory(available, total, u.Self.Get().LocalMember.PeerName != ""))
		}
		u.SetClockSynced(host.ClockSynced())
		if !watch.Wait(ctx, upkeepPeriod, changed, fullChanged) {
			return nil
		}
	}
}

func checkMemory(available, total uint64, isMember bool) health.Condition {
	low := func(cause, remedy string) health.Condition {
		return health.Condition{Code: health.MemoryLow, Cause: fmt.Sprintf("this machine has %d MiB of memory, %s", total>>20, cause), Remedy: remedy}
	}
	switch {
	case isMember && total < voterMemory:
		return low("too little for the control plane", "Give it 2 GiB, or at least 1 GiB. With less, re-flash it with `role: worker`.")
	case total < workerMemory:
		return low("too little for Kubernetes", "Give it at least 512 MiB as a worker, or 2 GiB for the control plane.")
	case available < memoryFloor:
		return low("and nearly all of it is in use", "Move pods elsewhere, give them memory limits, or add memory.")
	}
	return health.Condition{}
}

func setupFailed(what string, err error) health.Condition {
	if err == nil {
		return health.Condition{}
	}
	return health.Condition{Code: health.HostSetupFailed, Cause: fmt.Sprintf("cannot %s: %v", what, err), Remedy: "It is tried again. If this lasts, reboot the machine."}
}
