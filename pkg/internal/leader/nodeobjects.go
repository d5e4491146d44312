package leader

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// controlPlaneLabel is one that NodeRestriction keeps kubelets from setting.
const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

// keepNodeObjects makes Kubernetes' Nodes agree with the snapshot: voters carry the
// control-plane label, and a name that is no longer registered leaves no ghost.
func (t *Term) keepNodeObjects(ctx context.Context) error {
	var session kube.Session
	for {
		_, changed := t.snapshot.Watch()
		_, news := t.news.Watch()
		pause := 30 * time.Second
		if settled, err := t.syncNodeObjects(ctx, &session); err != nil || !settled {
			slog.Debug("Node objects are not in step yet", "error", err)
			pause = time.Second
		}
		if !watch.Wait(ctx, pause, changed, news) {
			return nil
		}
	}
}

// emptyIf is the value that sets a label, or the nil that removes it.
func emptyIf(set bool) *string {
	if set {
		return new("")
	}
	return nil
}

func (t *Term) syncNodeObjects(ctx context.Context, session *kube.Session) (settled bool, _ error) {
	client, err := t.connect(t, session)
	if err != nil {
		return false, err
	}
	nodes, err := client.OurNodes(ctx)
	if err != nil {
		return false, err
	}
	// Read after the list, the snapshot knows every node that is in it.
	if err := t.refresh(); err != nil {
		return false, err
	}
	current := t.snapshot.Get()
	voters := current.assignmentOf(t.self).Voters()

	var errs []error
	for _, node := range nodes {
		_, labelled := node.Labels[controlPlaneLabel]
		votes := slices.ContainsFunc(voters, func(m wire.Member) bool { return m.Name == node.Name })
		record, registered := current.registry.Named(node.Name)
		switch {
		case current.registry.Cluster.Queue.Reserves(node.Name): // The rename deals with both of its Nodes.
		case !registered:
			slog.Info("deleting the Node of a machine that is gone", "name", node.Name)
			errs = append(errs, client.DeleteNode(ctx, node))
		case labelled != votes:
			errs = append(errs, client.SetNodeLabels(ctx, node.Name, map[string]*string{controlPlaneLabel: emptyIf(votes)}))
		case kube.IsDrained(node) && !current.drains(record):
			// The order that it was drained for is gone, as after a restore.
			errs = append(errs, client.Uncordon(ctx, node.Name))
		default:
			errs = append(errs, client.TaintAsEdge(ctx, node, record.EdgeAddress().IsValid()))
		}
	}
	errs = append(errs, taintFullNodes(ctx, client, nodes, t.NodeStatuses(current.registry)))
	awaited := slices.ContainsFunc(voters, func(m wire.Member) bool {
		return !slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == m.Name })
	})
	return !awaited, errors.Join(errs...)
}
