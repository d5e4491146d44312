package activeseed

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func refusal(cause, remedy string) health.Condition {
	return health.Condition{Code: health.SettingRefused, Cause: cause, Remedy: remedy}
}

var nameSuffix = regexp.MustCompile(`-([0-9a-f]{2}){2,}$`)

// gaveName reports whether the leader could have made a name of a hostname. It adds a suffix to one that is taken.
func gaveName(hostname, name string) bool {
	const longest = 63
	stem := nameSuffix.ReplaceAllString(name, "")
	return name == hostname || stem == hostname || stem != name && len(name) >= longest-1 && strings.HasPrefix(hostname, stem)
}

// AskedHostname is the hostname that a node reports. A member keeps its name whatever its seed now
// says, also towards a leader that does not know it, as after a restore.
func AskedHostname(hostname string, id cluster.NodeID, assignment wire.Assignment) string {
	if assignment.Name == "" || gaveName(cluster.FirstName(hostname, id), assignment.Name) {
		return hostname
	}
	return assignment.Name
}

// checkHostname takes a card that still has the hostname from before a rename for merely old.
func checkHostname(hostname string, assignment wire.Assignment) health.Condition {
	if hostname == "" || gaveName(hostname, assignment.Name) || hostname == assignment.Hostname {
		return health.Condition{}
	}
	return refusal(fmt.Sprintf("the seed's hostname is %s, but the node keeps the name %s, to which its pods and volumes are bound", hostname, assignment.Name),
		fmt.Sprintf("Run `nodeinit node rename %s %s`, or write %[1]s in the seed.", assignment.Name, hostname))
}

func checkRole(role config.Role, votes bool) health.Condition {
	if role.MayVote() || !votes {
		return health.Condition{}
	}
	return refusal(fmt.Sprintf("the seed says `role: %s`, but the node votes until another machine can take its place", role),
		"If this lasts, add a machine that may vote, or give this one another role.")
}

// checkRanges names what a seed asks for and does not get.
func checkRanges(seed config.Config, actual cluster.Settings) health.Condition {
	key, has := actual.ChangedRange(seed.PodCIDR, seed.ServiceCIDR)
	if key == "" {
		return health.Condition{}
	}
	return refusal(fmt.Sprintf("the seed sets another %s, but the cluster was founded with %s and that cannot change", key, has), "Take "+key+" out of the seed.")
}
