package mirror

import (
	"slices"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
)

var (
	stateMetric    = metrics.NewGauge("mirror_state", "The state of each mirrored volume, on the leader.", "claim", "state")
	caughtUpMetric = metrics.NewGauge("mirror_caught_up_ratio", "How far a mirrored volume's catch-up is.", "claim")
	copiesMetric   = metrics.NewGauge("mirror_copies", "The copies of a mirrored volume that answer and have every write.", "claim")
)

// goodCopies lacks the state in which that is not known yet.
var goodCopies = map[api.MirrorState]float64{api.MirrorInSync: 2, api.MirrorCatchingUp: 1, api.MirrorOneCopy: 1, api.MirrorUnavailable: 0}

// Metrics tells of one volume for each claim. One that was retained may bear the name of a later one's.
func Metrics(out *metrics.Scrape, mirrors []api.Mirror) {
	for _, m := range slices.CompactFunc(mirrors, func(a, b api.Mirror) bool { return a.Claim == b.Claim }) {
		for _, state := range []api.MirrorState{api.MirrorInSync, api.MirrorCatchingUp, api.MirrorOneCopy, api.MirrorUnavailable, api.MirrorStarting} {
			out.Flag(stateMetric, m.State == state, m.Claim, string(state))
		}
		if m.State == api.MirrorCatchingUp {
			out.Set(caughtUpMetric, float64(m.Percent)/100, m.Claim)
		}
		if copies, known := goodCopies[m.State]; known {
			out.Set(copiesMetric, copies, m.Claim)
		}
	}
}
