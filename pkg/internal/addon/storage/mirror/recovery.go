package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

// sealPurpose keeps a node from showing a record that no leader has made.
const sealPurpose = "record of "

// hear takes in the record that a copy has stored. One that it has under a key since dropped may be later than ours, so that is no answer.
func (l *Leader) hear(r arbiter.Record, name string, sent message, epoch int64) arbiter.Record {
	var known arbiter.Record
	if plain, err := l.Keys.Open(sealPurpose+name, sent.Sealed); !sent.Shows || len(sent.Sealed) > 0 && (err != nil || json.Unmarshal(plain, &known) != nil) {
		return r
	}
	return arbiter.Hear(r, sent.Folder, known, epoch)
}

// checkPromotion says what would be lost if the copy on a node were declared to be the volume, or why it must not be.
func (s survey) checkPromotion(v volume, node string) (loses string, _ error) {
	c, holds := v.copyOn(node)
	_, peer := v.record.Sides(c.Folder)
	switch h := s.latest(c); {
	case !holds:
		return "", rpc.BadRequest("%s has no copy of %s; see `nodeinit volume list`", node, v.claimName())
	case h.Data == arbiter.Doubted:
		return "", rpc.BadRequest("the disk of %s may be an old copy of itself; run `nodeinit volume accept %[1]s` first", node)
	case h.Data != arbiter.Present:
		return "", rpc.BadRequest("%s does not answer, or lacks its copy; `nodeinit volume restore` takes a backup", node)
	case !h.Whole && !h.State.Disk.Usable() && h.State.Disk != arbiter.Outdated:
		return "", rpc.BadRequest("the copy on %s was still catching up or cannot be read, and is no whole file system; `nodeinit volume restore` takes a backup", node)
	case v.record.Epoch == s.epoch && slices.ContainsFunc(v.record.Copies[:], s.serves):
		return "", rpc.BadRequest("%s has a current copy that works, so nothing need be given up", v.claimName())
	case c.Current || v.record.SplitAt == 0:
		return fmt.Sprintf("whatever was written on %s while %s was out of its reach", peer.Node, node), nil
	}
	return fmt.Sprintf("all that was written on %s since %s", peer.Node, time.Unix(v.record.SplitAt, 0).UTC().Format("2006-01-02 15:04:05 MST")), nil
}

func (l *Leader) promote(ctx context.Context, _ rpc.Caller, order api.PromoteOrder) (loses string, _ error) {
	t, err := l.currentTerm()
	if err != nil {
		return "", err
	}
	all := t.volumes()
	i := slices.IndexFunc(all, func(v volume) bool { return v.bound && v.claimName() == order.Claim })
	if i < 0 {
		return "", rpc.BadRequest("%q is no mirrored claim; see `nodeinit volume list`", order.Claim)
	}
	v := all[i]
	var refusal error
	_, err = t.edit(ctx, v.name, func(r arbiter.Record) arbiter.Record {
		s := t.survey()
		v.record = r
		if loses, refusal = s.checkPromotion(v, order.Node); refusal == nil && !order.DryRun && loses != order.Loses {
			refusal = rpc.BadRequest("the volume has changed meanwhile; run the command again")
		}
		if chosen, _ := v.copyOn(order.Node); refusal == nil && !order.DryRun {
			return r.Declare(chosen, s.epoch)
		}
		return r
	})
	if err != nil {
		return "", err
	}
	return loses, refusal
}

// Refill gives a volume whose copies are all gone a new first one, and returns the folder that a backup is to be restored into.
func Refill(pv *corev1.PersistentVolume, node string, epoch int64) (folder string) {
	r, _ := RecordOf(*pv)
	folder = NewFolder(pv.Spec.CSI.VolumeHandle)
	SetRecord(pv, r.Declare(arbiter.Copy{Folder: folder, Node: node}, epoch))
	return folder
}
