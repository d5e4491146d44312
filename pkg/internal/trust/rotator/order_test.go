package rotator

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestARotationWaitsForItsMomentAndATheftDoesNot(t *testing.T) {
	voter := func(token pki.TokenID, ready bool) []wire.PeerStatus {
		var n wire.PeerStatus
		n.Name, n.LocalMember.PeerName, n.Keys.Token, n.APIReady = "pi-a", "a", token, ready
		return []wire.PeerStatus{n}
	}
	for name, test := range map[string]struct {
		record         rotation.State
		nodes          []wire.PeerStatus
		upgrading, old bool
		refusal        string
	}{
		"at rest":                 {nodes: voter("t1", true)},
		"in another rotation":     {record: rotation.State{Token: "t2", Step: rotation.Trust}, nodes: voter("t2", true), refusal: "still going over"},
		"whose token was lost":    {record: rotation.State{Token: "t2", Step: rotation.Trust}, nodes: voter("t1", false)},
		"in an upgrade":           {nodes: voter("t1", true), upgrading: true, refusal: "on its way"},
		"with an API server down": {nodes: voter("t1", false), refusal: "the API server of pi-a"},
		"with an old release":     {nodes: voter("t1", true), old: true, refusal: "pi-a runs a release"},
	} {
		r := registryIn(test.record)
		if r.Cluster.Rollout.Active = test.upgrading; test.old {
			r.Nodes[0].Release.Storage = 1
		}
		if err := checkMoment(r, test.nodes, false); (err != nil) != (test.refusal != "") || !strings.Contains(fmt.Sprint(err), test.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, test.refusal)
		}
		if err := checkMoment(r, test.nodes, true); (err != nil) != test.old {
			t.Errorf("%s, after a theft: got %v", name, err)
		}
	}
}
