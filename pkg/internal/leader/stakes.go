package leader

import (
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Stakes lists what is on a node, or what was made since a time.
func (l *Leader) Stakes(ctx context.Context, _ rpc.Caller, query url.Values) (none wire.Stakes, _ error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return none, err
	}
	client, err := t.connect(t, new(kube.Session))
	if err != nil {
		return none, err
	}
	if query.Has("node") {
		return client.StakesOn(ctx, query.Get("node"))
	}
	since, err := time.Parse(time.RFC3339, query.Get("since"))
	if err != nil {
		return none, rpc.BadRequest("neither a node nor a time is named: %v", err)
	}
	return client.StakesSince(ctx, since)
}

// checkWipe goes by what Kubernetes has stored, since a node that is off or removed reports nothing.
func (t *Term) checkWipe(ctx context.Context, name string) error {
	var stakes wire.Stakes
	client, err := t.connect(t, new(kube.Session))
	if err == nil {
		stakes, err = client.StakesOn(ctx, name)
	}
	if err != nil {
		return rpc.BadRequest("cannot tell whether %s has local volumes, which a reset would wipe: %v; try again, or add --force", name, err)
	}
	if len(stakes.Claims) > 0 {
		return rpc.BadRequest("%s has the local volumes of %s, which a reset would wipe; delete those claims first, or add --force", name, strings.Join(stakes.Claims, ", "))
	}
	for _, node := range t.NodeStatuses(t.Registry()) {
		if node.Name == name && len(node.Volumes) > 0 {
			return rpc.BadRequest("%s has local volumes that no claim owns, which a reset would wipe; see `nodeinit volume list`, or add --force", name)
		}
	}
	return nil
}
