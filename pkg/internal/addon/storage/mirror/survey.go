package mirror

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// freshFor is how long a report stands for its copy. It is longer than two go apart.
const freshFor = 12 * time.Second

// hearing is a copy's last report.
type hearing struct {
	message
	// since is when its reports began to come without a gap.
	at, since time.Time
	// fitAt is when it last was of use, if only as the target of a catch-up. peak is the most that it has been behind in that.
	fitAt time.Time
	peak  int64
}

func (h hearing) after(sent message, now time.Time) hearing {
	sent.Sealed, sent.Problem = nil, health.Printable(fmt.Sprintf("%.400s", sent.Problem))
	if now.Sub(h.at) > freshFor {
		h.since = now
	}
	h.message, h.at, h.peak = sent, now, max(h.peak, sent.State.Behind)
	if sent.State.Link == arbiter.Connected && !sent.State.Disk.Broken() || h.fitAt.IsZero() {
		h.fitAt = now
	}
	if sent.State.InSync() {
		h.peak = 0
	}
	return h
}

// machine is a node that is not leaving.
type machine struct {
	wire.PeerStatus
	heard time.Time
	// sentDown is true during a reboot that the leader has ordered.
	votes, sentDown bool
}

// survey is all that the leader's decisions depend on, beside the records.
type survey struct {
	now, began time.Time
	epoch      int64
	nodes      map[string]machine
	heard      map[string]hearing
	pods       map[string]arbiter.Pods
	unplaced   map[string]string
}

// latest is zero for a copy that has not reported of late.
func (s survey) latest(c arbiter.Copy) hearing {
	if h := s.heard[c.Folder]; s.now.Sub(h.at) < freshFor && s.nodeOf(c).Live() && s.nodeOf(c).ID != "" {
		return h
	}
	return hearing{}
}

func (s survey) serves(c arbiter.Copy) bool { return c.Current && s.latest(c).State.Disk.Usable() }

// isRemoved is false of a node that has only got another name.
func (s survey) isRemoved(c arbiter.Copy) bool { return c.Folder != "" && s.nodeOf(c).ID == "" }

// nodeOf goes by the name only for a node with the full token. With a worker's, anybody could take the name of one that was removed.
func (s survey) nodeOf(c arbiter.Copy) machine {
	for _, node := range s.nodes {
		if node.ID == c.NodeID {
			return node
		}
	}
	if named := s.nodes[c.Node]; named.Full || c.NodeID == "" {
		return named
	}
	return machine{}
}

// follow gives the copies their nodes' names after a rename, and their IDs after a flashing.
func (s survey) follow(r arbiter.Record) arbiter.Record {
	next := r
	all := []*arbiter.Copy{&next.Copies[0], &next.Copies[1], &next.Source}
	for i := range next.Retired {
		all = append(all, &next.Retired[i])
	}
	for _, c := range all {
		if node := s.nodeOf(*c); c.Folder != "" && node.ID != "" && r.Epoch == s.epoch {
			c.Node, c.NodeID = node.Name, node.ID
		}
	}
	if next != r {
		next.Serial++
	}
	return next
}

// peerOf describes the copy beside a folder.
func (s survey) peerOf(r arbiter.Record, folder string) arbiter.Peer {
	_, peer := r.Sides(folder)
	if peer == nil || peer.Folder == "" {
		return arbiter.Peer{}
	}
	// While this copy was away, the other could not be connected either.
	fitAt := slices.MaxFunc([]time.Time{s.heard[peer.Folder].fitAt, s.heard[folder].since, s.began}, time.Time.Compare)
	other := arbiter.Peer{Removed: s.isRemoved(*peer), Pods: arbiter.Pinned, Unfit: s.now.Sub(fitAt)}
	if pods, known := s.pods[peer.Folder]; known {
		other.Pods = pods
	}
	if node := s.nodeOf(*peer); !other.Removed {
		other.Silent = s.now.Sub(node.heard)
	}
	return other
}

// rateFor shares a node's disk among the copies that catch up on it.
func (s survey) rateFor(all []volume, own, peer arbiter.Copy) int64 {
	rate, sharing := int64(briskRate), int64(0)
	for _, node := range []machine{s.nodes[own.Node], s.nodes[peer.Node]} {
		if node.votes && node.Fitness.FsyncClass > 0 {
			rate = gentleRate
		}
	}
	for _, v := range all {
		if c, holds := v.copyOn(own.Node); holds && s.latest(c).State.Link == arbiter.Connected && !s.latest(c).State.InSync() {
			sharing++
		}
	}
	return rate / max(sharing, 1)
}

func (s survey) describe(v volume) api.Mirror {
	r := v.record
	m := api.Mirror{Claim: v.claimName(), State: api.MirrorUnavailable}
	var troubles []string
	for _, c := range r.Copies {
		if c.Folder != "" {
			m.Copies = append(m.Copies, api.MirrorCopy{Node: c.Node, Folder: c.Folder, Current: c.Current, InUse: c.Folder == r.User})
		}
		if trouble := s.troubleOf(r, c); trouble != "" {
			troubles = append(troubles, trouble)
		}
	}
	if why := s.unplaced[v.name]; why != "" {
		troubles = append(troubles, why)
	}
	m.Why = strings.Join(troubles, "; ")
	serving := slices.IndexFunc(r.Copies[:], s.serves)
	switch {
	case r.Epoch != s.epoch && s.now.Sub(s.began) > freshFor:
		m.Why = strings.Join(append([]string{"etcd was restored or recovered, and not every copy has said what it knows"}, troubles...), "; ")
	case serving < 0 && len(troubles) == 0, s.now.Sub(s.began) < freshFor && (serving < 0 || r.Epoch != s.epoch):
		m.State = api.MirrorStarting
	case serving < 0:
	default:
		switch h := s.latest(r.Copies[serving]); {
		case h.State.InSync() && countCurrent(r) == 2:
			m.State, m.Why = api.MirrorInSync, ""
		case h.State.Link == arbiter.Connected && !h.State.PeerDisk.Broken():
			m.State, m.Percent = api.MirrorCatchingUp, int(99-99*h.State.Behind/max(h.peak, 1))
		default:
			m.State, m.Why = api.MirrorOneCopy, cmp.Or(m.Why, "its two nodes do not reach each other")
		}
	}
	return m
}

func (s survey) troubleOf(r arbiter.Record, c arbiter.Copy) string {
	switch h := s.latest(c); {
	case c.Folder == "":
		return ""
	case s.isRemoved(c):
		return c.Node + " has left the cluster"
	case !s.nodeOf(c).Live():
		return c.Node + " does not answer"
	case h.Problem != "":
		return c.Node + " " + h.Problem
	case !c.Made:
		return ""
	case h.at.IsZero():
		return c.Node + " does not report on its copy"
	case h.Data == arbiter.Doubted:
		return "the disk of " + c.Node + " may be an old copy of itself"
	case h.Data == arbiter.Missing || c.Spoiled:
		return "the copy on " + c.Node + " is lost"
	case h.Data == arbiter.Awaited:
		return c.Node + " has not found its copy, and may lack a disk"
	case h.State.Disk.Broken() || h.State == arbiter.State{} && !r.Blank:
		return "the copy on " + c.Node + " is out of use, as after an error of its disk or when that is full"
	case !c.Current || !h.State.Disk.Usable() && !r.Blank:
		return "the copy on " + c.Node + " is outdated"
	}
	return ""
}

// duties says for each node what stands against taking it down.
func (s survey) duties(all []volume) map[cluster.NodeID]cluster.Duties {
	duties := map[cluster.NodeID]cluster.Duties{}
	for _, v := range all {
		for i, own := range v.record.Copies {
			node, peer := s.nodeOf(own), v.record.Copies[1-i]
			if !own.Current || v.doomed || v.record.Blank || node.ID == "" || s.heard[own.Folder].Data == arbiter.Missing {
				continue
			}
			d := duties[node.ID]
			d.Partners = append(d.Partners, s.nodeOf(peer).ID)
			if alone := s.latest(own).State; !s.serves(peer) || alone.Primary && !alone.InSync() {
				state := s.describe(v).State
				passing := state == api.MirrorCatchingUp || state == api.MirrorStarting
				if d.LastCopy == "" || d.Passing && !passing {
					d.LastCopy, d.Passing = v.claimName(), passing
				}
			}
			duties[node.ID] = d
		}
	}
	return duties
}
