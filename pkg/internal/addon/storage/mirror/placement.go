package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// leastRoom is what a node must have free beside the data. It covers the making of a pool.
	leastRoom    = 256 * mib
	offerTimeout = 10 * time.Second
	nodesAtOnce  = 16
)

var (
	errTooLarge = fmt.Errorf("a mirrored volume can have at most %s", humanize.IBytes(MaxSize))
	// ErrOtherNode wraps the reason why the node that was chosen for a claim cannot hold it.
	ErrOtherNode = errors.New("the pod needs another node")
)

// candidate is a node that might get a copy.
type candidate struct {
	machine
	room int64
	// unfit says why it cannot, if it cannot.
	unfit string
	// familiar is true if it has a copy of another volume of the same pod, which can only move to where all of them are.
	familiar bool
}

func (l *Leader) roomOn(ctx context.Context, node machine) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, offerTimeout)
	defer cancel()
	answer, err := rpc.Get[int64](ctx, l.ClientFor(node.ID), node.Address.String(), wire.RouteOfferCopy)
	if rpc.IsUnknownRoute(err) {
		return 0, errors.New("it has to be upgraded first")
	}
	return answer.Body, err
}

func (l *Leader) examine(ctx context.Context, node machine, used int64) candidate {
	c := candidate{machine: node}
	var err error
	switch {
	case node.ID == "" || !node.Live():
		c.unfit = "it does not answer"
	case node.IsEdge():
		c.unfit = "it is at another site"
	default:
		if c.room, err = l.roomOn(ctx, node); err != nil {
			c.unfit = fmt.Sprintf("%.100v", err)
		} else if c.room < used+leastRoom {
			c.unfit = "it has too little room"
		}
	}
	return c
}

// chooseSecond prefers the same architecture, which a database's files may depend on, and then another zone.
func chooseSecond(first machine, all []candidate) (candidate, error) {
	fit := slices.DeleteFunc(slices.Clone(all), func(c candidate) bool { return c.unfit != "" })
	if len(fit) > 0 {
		return slices.MinFunc(fit, func(a, b candidate) int {
			return cmp.Or(
				cluster.TrueFirst(a.familiar, b.familiar), cluster.TrueFirst(a.Arch == first.Arch, b.Arch == first.Arch),
				cluster.TrueFirst(a.Fitness.Zone != first.Fitness.Zone, b.Fitness.Zone != first.Fitness.Zone), cmp.Compare(b.room, a.room),
			)
		}), nil
	}
	reasons := []string{"the cluster has no other machine"}
	for i, c := range all[:min(len(all), 5)] {
		reasons = append(reasons[:i], c.Name+": "+c.unfit)
	}
	return candidate{}, fmt.Errorf("no machine beside %s can hold a second copy (%s)", first.Name, strings.Join(reasons, "; "))
}

// placeBeside finds a node for the second copy, on which the claim's pods could run.
func (l *Leader) placeBeside(ctx context.Context, t *term, first arbiter.Copy, claim corev1.ObjectReference, used int64) (arbiter.Copy, error) {
	homes, err := t.client.Nodes(ctx)
	if err != nil {
		return arbiter.Copy{}, err
	}
	byClaim, err := t.client.PodsByClaim(ctx)
	if err != nil {
		return arbiter.Copy{}, err
	}
	others, err := stored(ctx, t.Term)
	if err != nil {
		return arbiter.Copy{}, err
	}
	pods := byClaim[claim.Namespace+"/"+claim.Name]
	for _, pod := range pods {
		homes = kube.HomesFor(pod, homes, nil)
	}
	others = slices.DeleteFunc(others, func(v volume) bool {
		return !slices.ContainsFunc(byClaim[v.claimName()], func(other corev1.Pod) bool {
			return slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.UID == other.UID })
		})
	})
	s := t.survey()
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.nodes)), func(name string) bool { return name == first.Node })
	all := make([]candidate, len(names))
	var asking errgroup.Group
	asking.SetLimit(nodesAtOnce)
	for i, name := range names {
		if node := s.nodes[name]; node.Live() && !slices.ContainsFunc(homes, func(home corev1.Node) bool { return home.Name == name }) {
			all[i] = candidate{machine: node, unfit: "the pod could not run there"}
			continue
		}
		asking.Go(func() error {
			all[i] = l.examine(ctx, s.nodes[name], used)
			all[i].familiar = slices.ContainsFunc(others, func(v volume) bool { c, _ := v.copyOn(name); return c.Folder != "" && !c.Spoiled })
			return nil
		})
	}
	_ = asking.Wait() // The errors are in the candidates.
	second, err := chooseSecond(s.nodes[first.Node], all)
	return arbiter.Copy{Folder: NewFolder(HandleOf(first.Folder)), Node: second.Name, NodeID: second.ID}, err
}

// Plan is a volume that is to be made.
type Plan struct {
	Claim corev1.ObjectReference
	Size  int64
	// Folder is the first copy, on Node. It is made blank, unless it Exists or has a Source, which is a local volume with so much Used.
	Node, Folder string
	Exists       bool
	Source       string
	Used         int64
}

// Create has a new volume's record stored. Unless its data exists, that only happens if it can have two copies.
func (l *Leader) Create(ctx context.Context, plan Plan, store func(arbiter.Record) error) error {
	t, err := l.currentTerm()
	if err != nil {
		return err
	}
	if plan.Size > MaxSize {
		return errTooLarge
	}
	t.placing.Lock()
	defer t.placing.Unlock()
	s := t.survey()
	first := arbiter.Copy{Folder: plan.Folder, Node: plan.Node, NodeID: s.nodes[plan.Node].ID, Current: true, Made: plan.Exists, Heard: s.epoch}
	// The lineage differs from any that the folder has had.
	r := arbiter.Record{Serial: 1, Epoch: s.epoch, Lineage: -s.now.UnixMilli(), Size: plan.Size, Copies: [2]arbiter.Copy{first}, Blank: !plan.Exists && plan.Source == ""}
	if plan.Source != "" {
		r.Source = arbiter.Copy{Folder: plan.Source, Node: first.Node, NodeID: first.NodeID}
	}
	if own := l.examine(ctx, s.nodes[plan.Node], plan.Used); own.unfit != "" && !plan.Exists {
		return fmt.Errorf("%s cannot hold a copy, as %s; %w", plan.Node, own.unfit, ErrOtherNode)
	}
	if !plan.Exists {
		if r.Copies[1], err = l.placeBeside(ctx, t, first, plan.Claim, plan.Used); err != nil {
			return err
		}
		r.Copies[1].Current, r.Copies[1].Heard = r.Blank, s.epoch
	}
	others, err := stored(ctx, t.Term)
	if err != nil {
		return err
	}
	for ; r.Slot < slots; r.Slot++ {
		if !slices.ContainsFunc(others, func(v volume) bool { return v.record.Slot == r.Slot }) {
			return store(r)
		}
	}
	return fmt.Errorf("a cluster can have %d mirrored volumes", slots)
}
