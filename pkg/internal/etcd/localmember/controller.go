// Package localmember runs the node's own member of etcd, as the leader assigns it.
package localmember

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/host"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// hungAfter leaves the slowest machine time to read a full database.
const hungAfter = 3 * time.Minute

// Units starts and stops etcd's process.
type Units interface {
	Ensure(context.Context, units.Spec) error
	Stop(context.Context, ...units.Name) error
	Configured(units.Name) bool
}

// MemberController runs etcd for as long as the node is a member of it.
type MemberController struct {
	// Dir is the node's folder on the data partition.
	Dir          string
	Keys         *pki.Keyring
	Key          ed25519.PrivateKey
	Units        Units
	Self         watch.View[wire.Report]
	Assignment   watch.View[wire.Assignment]
	Contact      watch.View[wire.Contact]
	Surroundings watch.View[wire.Surroundings]
	Etcd         *watch.Value[datastore.Status]
	Stale        watch.View[StaleMember]
	// Defragmenting is true while etcd has a good reason not to answer.
	Defragmenting  watch.View[bool]
	Health         *health.Reporter
	SetLocalMember func(wire.LocalMember)
	// Clients are stopped before etcd restarts for a rotation: with both told at once, each waits for the other until it is killed.
	Clients []units.Name

	// changing is held while the record or the data changes.
	changing sync.Mutex
	record   memberRecord
	// answeredAt is when etcd last answered, or had a reason not to.
	answeredAt time.Time
	acted      watch.Value[pki.Standing]
	// trusted are the CAs that etcd was last given.
	trusted []byte
}

// Keyed has the tokens that etcd, if the node has one, has been started with.
func (k *MemberController) Keyed() watch.View[pki.Standing] { return &k.acted }

// RunsWith reports whether etcd, if the node has one, has been started with these tokens.
func (k *MemberController) RunsWith(keys pki.Standing) bool { return k.acted.Get() == keys }

func (k *MemberController) file() state.File[memberRecord] {
	return state.File[memberRecord]{Path: filepath.Join(k.Dir, "seat.json"), Format: 1}
}

func (k *MemberController) dataDir() string { return filepath.Join(k.Dir, "etcd") }

// Load puts the stored member into the report. It must come before the first
// check-in, or the leader would take the node's data for lost.
func (k *MemberController) Load() (err error) {
	k.record, _, err = k.file().Load()
	k.report(false)
	if err == nil {
		k.dropAbandonedStaging()
	}
	return err
}

// Run converges on the member that the leader assigns.
func (k *MemberController) Run(ctx context.Context) error {
	for {
		k.changing.Lock()
		self, selfChanged := k.Self.Watch()
		// In this order, an admitted node never acts on an assignment from before it was admitted.
		contact, contactChanged := k.Contact.Watch()
		assignment, assignmentChanged := k.Assignment.Watch()
		around, aroundChanged := k.Surroundings.Watch()
		etcd, etcdChanged := k.Etcd.Watch()
		_, staleChanged := k.Stale.Watch()
		keys, keysChanged := k.Keys.Standing().Watch()

		if contact.Removed {
			assignment.Members = nil
		}

		err := k.converge(ctx, memberView{k.record, self, assignment, contact.Admitted && assignment.ClusterID != "", etcd}, around)
		if err == nil {
			err = k.restartIfHung(ctx, etcd, contact.Leader.IsValid() || len(assignment.Members) <= 1)
		}
		if err == nil {
			k.acted.Set(keys)
		}
		_, crashing := errors.AsType[*units.CrashLoop](err)
		// A full disk crashes etcd too, and a fresh copy would not fit either.
		k.report(crashing && k.record.HoldsData && !self.Has(health.DiskFull) || k.isStale())
		condition := etcdCondition(err)
		if k.isStale() {
			condition = k.Stale.Get().Condition()
		}
		pause := 10 * time.Second
		if err != nil || k.record.PeerName != "" && !etcd.Up() {
			pause = time.Second
		}
		k.changing.Unlock()
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The end of ctx is no failure.
		}
		k.Health.Set(condition)
		if !watch.Wait(ctx, pause, selfChanged, assignmentChanged, contactChanged, aroundChanged, etcdChanged, staleChanged, keysChanged) {
			return nil
		}
	}
}

func (k *MemberController) converge(ctx context.Context, view memberView, around wire.Surroundings) error {
	next := nextMember(view, func() string { return datastore.NewPeerName(view.self.ID) })
	if next.PeerName != k.record.PeerName {
		// The record goes last, so that a crash in between only repeats this.
		if err := k.clearData(ctx); err != nil {
			return err
		}
		slog.Info("the local member of etcd changed", "from", k.record.PeerName, "to", next.PeerName)
	}
	if next != k.record {
		if err := k.file().Save(next); err != nil {
			return err
		}
		k.record = next
	}
	if next.PeerName == "" || view.self.Moved || k.isStale() {
		return k.Units.Stop(ctx, datastore.Unit)
	}
	if ready, err := k.finishRebirth(); !ready {
		return err
	}
	_, diskSize, err := host.DiskSpace(k.Dir)
	if err != nil {
		return err
	}
	ca, own, err := k.Keys.EtcdCredentials(k.Key, next.PeerName)
	if err != nil {
		return err
	}
	config := datastore.Config{
		PeerName:  next.PeerName,
		DataDir:   k.dataDir(),
		Quota:     max(datastore.QuotaFor(diskSize), next.LeastQuota),
		Start:     next.start(),
		Addresses: peerAddresses(view.self, view.assignment, around),
	}
	for _, member := range view.assignment.Members {
		config.Members = append(config.Members, member.PeerName)
	}
	spec, err := datastore.Spec(config, ca, own)
	if err != nil {
		return err
	}
	if k.trusted != nil && !bytes.Equal(k.trusted, ca) {
		if err := k.Units.Stop(ctx, append(slices.Clone(k.Clients), datastore.Unit)...); err != nil {
			return err
		}
	}
	k.trusted = ca
	return k.Units.Ensure(ctx, spec)
}

func (k *MemberController) isStale() bool {
	return k.record.PeerName != "" && k.record.PeerName == k.Stale.Get().PeerName
}

// restartIfHung restarts an etcd that runs and never answers. Without a quorum that is no fault of its own.
func (k *MemberController) restartIfHung(ctx context.Context, etcd datastore.Status, quorum bool) error {
	if etcd.Member != 0 || !quorum || k.Defragmenting.Get() || !k.record.HoldsData || !k.Units.Configured(datastore.Unit) || k.answeredAt.IsZero() {
		k.answeredAt = time.Now()
	}
	switch silence := time.Since(k.answeredAt); {
	case silence > hungAfter:
		slog.Warn("restarting etcd, which does not answer")
		k.answeredAt = time.Now() // The next process gets as long to answer.
		return k.Units.Stop(ctx, datastore.Unit)
	case silence > hungAfter/6:
		return errors.New("etcd runs but does not answer, and is restarted if that lasts")
	}
	return nil
}

// clearData makes room for another member. Data that ever served is set aside, never deleted.
func (k *MemberController) clearData(ctx context.Context) error {
	if err := k.Units.Stop(ctx, datastore.Unit); err != nil {
		return err
	}
	k.Etcd.Set(datastore.Status{})
	if k.record.PeerName != "" && !k.record.HoldsData {
		return os.RemoveAll(k.dataDir()) // Half a learner's copy.
	}
	return state.SetAside(k.dataDir())
}

func (k *MemberController) report(broken bool) {
	k.SetLocalMember(wire.LocalMember{PeerName: k.record.PeerName, HoldsData: k.record.HoldsData, Rebirth: k.record.Rebirth, Broken: broken})
}

func etcdCondition(err error) health.Condition {
	if err == nil {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.EtcdFailing,
		Cause:  err.Error(),
		Remedy: "If the other voters are well, its files are set aside and copied again from them. Otherwise nothing is changed: check the disk.",
	}
}
