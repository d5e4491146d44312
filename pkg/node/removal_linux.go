package node

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/card"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/podstop"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/role/controlplane"
	"github.com/nodeinit/nodeinit/pkg/internal/role/worker"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// stopBeingANode ends all that runs under the node's identity. Kubernetes starts its pods elsewhere, so none may run on here.
func (d *daemon) stopBeingANode(ctx context.Context) error {
	err := d.units.Stop(ctx, component.KubeletUnit)
	if d.units.Configured(component.ContainerdUnit) {
		err = errors.Join(err, podstop.Stop(ctx, component.ContainerdSocket, podstop.RemovalGrace))
	}
	ofNode, ofControlPlane := addonUnits()
	err = errors.Join(err, d.units.Stop(ctx, slices.Concat(ofNode, worker.Units, ofControlPlane, controlplane.Units, []units.Name{datastore.Unit})...))
	return errors.Join(err, os.RemoveAll(component.CertificateDir))
}

// leave is the boot of a node that was removed. While it has a token, it can still be reset.
func (d *daemon) leave(ctx context.Context) (hasToken bool, err error) {
	if d.card, hasToken, err = home.SeedAfterRemoval(d.removal, seed.Kept.Find); err != nil {
		return false, err
	}
	if d.tokens, err = home.WakeTokens(d.card.Config); err != nil {
		return false, err
	}
	d.contact.Set(wire.Contact{Removed: true})
	condition := d.removal.Condition(hasToken)
	stopErr := d.stopBeingANode(ctx)
	if d.removal, err = home.Erase(d.removal, d.card, card.EraseSeed); stopErr != nil || err != nil {
		err = errors.Join(stopErr, err)
		condition.Cause = "this node was removed, but cannot clean up: " + err.Error()
		condition.Remedy = "Reboot it to try again, or wipe its disk."
	}
	d.removalHealth = d.board.Reporter()
	d.removalHealth.Set(condition)
	return hasToken, nil
}

// keepErasedTokens is for a removed node that is to be a node again. It has them only in memory, and its seed may have an earlier one.
func (d *daemon) keepErasedTokens() error {
	if !d.removal.Erased || len(d.tokens.All) < 2 {
		return nil
	}
	return home.TokensFile().Save(d.tokens)
}
