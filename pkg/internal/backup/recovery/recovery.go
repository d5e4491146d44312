// Package recovery takes a backup of etcd, and goes on from one or from a last voter.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/backup/archive"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/localmember"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Recovery is the operator's way out of a disaster: backup, restore and recover.
type Recovery struct {
	ClusterName   string
	Keys          *pki.Keyring
	Store         *datastore.Client
	LocalMember   *localmember.MemberController
	ReleasePledge func() error
	Self          watch.View[wire.Report]
	Contact       watch.View[wire.Contact]
	Etcd          watch.View[datastore.Status]
}

// Backup writes one backup from this node's etcd.
func (r *Recovery) Backup(ctx context.Context, to io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	snapshot, revision, err := r.Store.Snapshot(ctx)
	if err != nil {
		return fmt.Errorf("take a snapshot of etcd: %w", err)
	}
	defer snapshot.Close()
	self := r.Self.Get()
	manifest := archive.Manifest{Cluster: r.ClusterName, ClusterID: self.ClusterID, Version: self.Version, Taken: time.Now().UTC(), Revision: revision}
	return archive.Write(to, r.Keys, manifest, snapshot)
}

// Restore makes this node the only voter of the cluster in a backup. Nothing
// changes until the whole file has been authenticated.
func (r *Recovery) Restore(ctx context.Context, caller rpc.Caller, backup io.Reader) (wire.Recovered, error) {
	if r.Contact.Get().Removed {
		return wire.Recovered{}, rpc.BadRequest("this machine was removed from the cluster; name another with --node, or re-flash it")
	}
	snapshot, err := r.LocalMember.TempFile()
	if err != nil {
		return wire.Recovered{}, err
	}
	defer os.Remove(snapshot.Name())
	_, err = archive.Read(backup, r.Keys, snapshot)
	if err = errors.Join(err, snapshot.Close()); err != nil {
		return wire.Recovered{}, rpc.BadRequest("%v", err)
	}
	return r.LocalMember.Rebuild(ctx, snapshot.Name(), r.rebirth(caller, true))
}

// Release frees a blank node of a pledge to a machine that is gone. Releasing its
// peers may have freed it already, so having none is no error.
func (r *Recovery) Release(context.Context, rpc.Caller, struct{}) (none struct{}, _ error) {
	if !r.Self.Get().Has(health.PledgeStranded) {
		return none, nil
	}
	return none, r.ReleasePledge()
}

// Recover goes on from this voter's own data after the quorum is lost.
func (r *Recovery) Recover(ctx context.Context, caller rpc.Caller, _ struct{}) (wire.Recovered, error) {
	switch self := r.Self.Get(); {
	case r.Contact.Get().Leader.IsValid() || r.Etcd.Get().Up():
		return wire.Recovered{}, rpc.BadRequest("the cluster has a leader, so there is nothing to recover")
	case !self.LocalMember.HoldsData:
		return wire.Recovered{}, rpc.BadRequest("%s holds none of etcd's data; name a voter with --node", self.Name)
	}
	return r.LocalMember.Rebuild(ctx, r.LocalMember.Database(), r.rebirth(caller, false))
}

// rebirth numbers the epoch by the operator's clock. A count would repeat when an older backup is restored.
func (r *Recovery) rebirth(operator rpc.Caller, fromBackup bool) wire.Rebirth {
	self := r.Self.Get()
	epoch := max(time.Now().Add(operator.ClockOffset).Unix(), self.ClusterEpoch.Number+1, self.LocalMember.Rebirth.Epoch+1)
	return wire.Rebirth{Epoch: epoch, Replaces: self.ClusterID, FromBackup: fromBackup}
}
