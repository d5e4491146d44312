package follower

import (
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func (f *Follower) status() wire.ConfigStatus {
	s := f.stored
	status := wire.ConfigStatus{Stage: wire.ConfigIdle, Has: s.Good.Digest, Refused: s.Refused}
	switch {
	case s.Trial != nil:
		status.Stage, status.Next, status.Needs = wire.ConfigStaged, s.Trial.Digest, disruption(s.Trial.Needs)
		if s.onTrial(f.Boot) {
			status.Stage = wire.ConfigTrial
		}
	case len(s.Edited) > 0:
		status.Stage = wire.ConfigEdited
	case f.next != nil:
		status.Next, status.Needs = f.next.Digest, disruption(f.next.needs)
	}
	return status
}

func disruption(needs keys.Needs) wire.Disruption {
	switch {
	case needs.Reboot:
		return wire.NeedsReboot
	case needs.Disturbs():
		return wire.NeedsRestart
	}
	return wire.NeedsNothing
}

func (f *Follower) condition(order wire.ConfigOrder) health.Condition {
	switch {
	case f.stored.Refused.Answers(order):
		return health.Condition{
			Code:   health.ConfigFailed,
			Cause:  "this node went back from the cluster's configuration, because " + f.stored.Refused.Cause,
			Remedy: "It runs with its last good one. Give it values that suit it with `nodeinit apply --machine`, or run `nodeinit config undo`.",
		}
	case f.args.failure != "":
		return health.Condition{
			Code:   health.ConfigFailed,
			Cause:  "this node runs without its kernelArgs, because " + f.args.failure,
			Remedy: "Correct them in its seed, or with `nodeinit apply --machine`.",
		}
	case f.trouble != nil && time.Since(f.troubledAt) > 30*time.Second:
		return health.Condition{
			Code:   health.ConfigFailed,
			Cause:  "this node cannot agree on its configuration with the leader: " + f.trouble.Error(),
			Remedy: "It is tried again, and meanwhile the node keeps what it has.",
		}
	}
	return health.Condition{}
}

func unmetCondition(cause string) health.Condition {
	if cause == "" {
		return health.Condition{}
	}
	return health.Condition{Code: health.SettingRefused, Cause: cause, Remedy: "Run `nodeinit apply` with the seed that the cluster should follow. That also ends this message."}
}
