package mirror

import (
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics/metricstest"
)

func TestACopyThatCatchesUpDoesNotCount(t *testing.T) {
	mirrors := []api.Mirror{{Claim: "a/b", State: api.MirrorCatchingUp, Percent: 40}, {Claim: "a/b", State: api.MirrorInSync}}
	metricstest.Expect(t, func(out *metrics.Scrape) { Metrics(out, mirrors) },
		`mirror_caught_up_ratio{claim="a/b"} 0.4`,
		`mirror_copies{claim="a/b"} 1`,
		`mirror_state{claim="a/b",state="catching-up"} 1`,
		`mirror_state{claim="a/b",state="in-sync"} 0`,
		`mirror_state{claim="a/b",state="one-copy"} 0`,
		`mirror_state{claim="a/b",state="starting"} 0`,
		`mirror_state{claim="a/b",state="unavailable"} 0`,
	)
}
