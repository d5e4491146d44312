package activeseed

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

func checkPassedOver(found seed.Found) health.Condition {
	switch {
	case len(found.Foreign) > 0:
		return health.Condition{
			Code:   health.SeedPassedOver,
			Cause:  fmt.Sprintf("the seed in %s is not used: that disk was not a source of this node's seed, so a pod may have written it", strings.Join(found.Foreign, " and ")),
			Remedy: "If it is yours, add the `nodeinit:` block with this node's token to it, or attach it as a CD, and reboot. Otherwise give it another label.",
		}
	case len(found.Hidden) > 0:
		return health.Condition{
			Code:   health.SeedPassedOver,
			Cause:  fmt.Sprintf("the seed in %s is not used for as long as an earlier source has a `nodeinit:` block", strings.Join(found.Hidden, " and ")),
			Remedy: "Take away the one of them that you do not mean, and reboot.",
		}
	}
	return health.Condition{}
}

// checkIdleEdits names the edits that never take effect. It says so once, since nothing waits on them.
func checkIdleEdits(before, after *seed.Seed, inCluster bool) health.Condition {
	idle := after.IdleEdits(before)
	if n := after.Config.InitialNodes; inCluster && n > 0 && n != before.Config.InitialNodes {
		idle = append(idle, "initialNodes counts only until the cluster is founded")
	}
	if len(idle) == 0 {
		return health.Condition{}
	}
	return refusal(fmt.Sprintf("a part of the last edit to the seed has no effect: %.600s", strings.Join(idle, "; ")),
		"`nodeinit seed check` shows what a node acts on. This message goes at the next boot.")
}

// checkRestart is for a daemon that finds an edit as it starts again. Only a boot undoes what it has set up.
func checkRestart(before, after *seed.Seed, sameBoot bool) health.Condition {
	if !sameBoot || reflect.DeepEqual(before.Host.Network, after.Host.Network) && reflect.DeepEqual(before.Host.Trust, after.Host.Trust) {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.SeedEdited,
		Cause:  "the seed was edited after the machine had booted, so what was taken out of its network or its authorities is still there",
		Remedy: "Reboot the machine.",
	}
}
