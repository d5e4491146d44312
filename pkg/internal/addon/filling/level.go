// Package filling warns of disks and claims that will soon be full.
package filling

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

const (
	// ampleRoom is no reason to warn, however large the disk is.
	ampleRoom = 100 << 30
	mostNames = 5
)

// nearlyFull begins at 90% and ends at 85%, so that it does not go back and forth.
func nearlyFull(u addon.Usage, was bool) bool {
	margin := min(u.Size/10, ampleRoom)
	if was {
		margin += margin / 2
	}
	return u.Size > 0 && u.Size-u.Used <= margin
}

// fullClaims returns the sorted names of those that are nearly full, given those that were.
func fullClaims(claims []addon.Usage, before []string) (names []string) {
	for _, claim := range claims {
		if nearlyFull(claim, slices.Contains(before, claim.Name)) {
			names = append(names, claim.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func claimsCondition(names []string) health.Condition {
	if len(names) == 0 {
		return health.Condition{}
	}
	cause := "the claim " + names[0] + " is nearly full"
	if len(names) > 1 {
		listed := strings.Join(names[:min(len(names), mostNames)], ", ")
		if len(names) > mostNames {
			listed += fmt.Sprintf(" and %d more", len(names)-mostNames)
		}
		cause = "the claims " + listed + " are nearly full"
	}
	namespace, name, _ := strings.Cut(names[0], "/")
	return health.Condition{
		Code: health.VolumeFilling, Cause: health.Printable(cause),
		Remedy: health.Printable(fmt.Sprintf("Delete files, or raise the size with `kubectl edit pvc -n %s %s`. Its pods keep running.", namespace, name)),
	}
}
