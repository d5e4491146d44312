package dashboard

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/api"
)

const (
	lookPeriod = time.Second
	briefWait  = 300 * time.Millisecond
	// shortTimeout keeps a leader that has just died from holding a page up.
	shortTimeout = 10 * time.Second
	// vitalsAtOnce keeps a large cluster from swamping the laptop's link.
	vitalsAtOnce = 16
)

// sighting is the last picture. While nothing answers, its nodes are those from before.
type sighting struct {
	Picture
	// Heard is when a node last answered, and Lost is true if none does now.
	Heard time.Time
	Lost  bool
}

func (s sighting) node(id string) (api.Node, bool) {
	if i := slices.IndexFunc(s.Nodes, func(n api.Node) bool { return n.ID == id }); i >= 0 {
		return s.Nodes[i], true
	}
	return api.Node{}, false
}

func (d *Dashboard) look() answer[sighting] {
	return d.picture.get(d.ctx, lookPeriod, func(ctx context.Context, last sighting) (sighting, error) {
		picture, err := d.Cluster.Look(ctx, last.Nodes)
		if len(picture.Nodes) > 0 {
			return sighting{Picture: picture, Heard: time.Now()}, err
		}
		picture.Nodes = last.Nodes
		return sighting{Picture: picture, Heard: last.Heard, Lost: len(last.Nodes) > 0}, err
	})
}

// lastApplications waits only briefly for Kubernetes, which may be what is wrong.
func (d *Dashboard) lastApplications(s sighting) answer[[]api.Application] {
	ask := ofLeader(d, s.Status, Client.Applications)
	last, newer := d.applications.peek(d.ctx, applicationsPeriod, ask)
	if last.Late && last.Failure == "" {
		select {
		case <-newer:
		case <-time.After(briefWait):
		}
		last, _ = d.applications.peek(d.ctx, applicationsPeriod, ask)
	}
	return last
}

// ofLeader turns a method of the client into a question for whoever leads.
func ofLeader[T any](d *Dashboard, status api.Status, ask func(Client, context.Context, string) (T, error)) func(context.Context, T) (T, error) {
	return func(ctx context.Context, last T) (T, error) {
		leader, known := status.Node(status.Leader)
		if !known {
			return last, errors.New("the cluster has no leader")
		}
		ctx, cancel := context.WithTimeout(ctx, shortTimeout)
		defer cancel()
		return ask(d.Cluster.Client(), ctx, leader.Address)
	}
}

func showSettings(client Client, ctx context.Context, leader string) (string, error) { //nolint:revive // It has the form of a method of the client.
	shown, err := client.ShowConfig(ctx, leader, "")
	if err != nil {
		return "", err
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(shown.Seed), encoder.Close())
	return text.String(), err
}

// vitals has a source for each node, so that a slow one holds up no other.
type vitals struct {
	mu     sync.Mutex
	byNode map[string]*source[api.Vitals]
	turns  chan struct{}
}

// vitalsOf returns them by ID. It waits a little for those that have never been asked.
func (d *Dashboard) vitalsOf(s sighting, nodes ...api.Node) map[string]answer[api.Vitals] {
	v := &d.vitals
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.byNode == nil {
		v.byNode, v.turns = map[string]*source[api.Vitals]{}, make(chan struct{}, vitalsAtOnce)
	}
	if len(v.byNode) > len(s.Nodes) {
		maps.DeleteFunc(v.byNode, func(id string, _ *source[api.Vitals]) bool { _, known := s.node(id); return !known })
	}
	period := max(10*time.Second, time.Duration(len(nodes))*300*time.Millisecond)
	peek := func(node api.Node) (answer[api.Vitals], <-chan struct{}) {
		v.byNode[node.ID] = cmp.Or(v.byNode[node.ID], &source[api.Vitals]{})
		return v.byNode[node.ID].peek(d.ctx, period, func(ctx context.Context, last api.Vitals) (api.Vitals, error) {
			if s.Lost || node.Has(codeSilent) {
				return last, errors.New("it does not answer")
			}
			v.turns <- struct{}{}
			defer func() { <-v.turns }()
			ctx, cancel := context.WithTimeout(ctx, shortTimeout)
			defer cancel()
			return d.Cluster.Client().Vitals(ctx, node.Address)
		})
	}
	for _, node := range nodes {
		peek(node)
	}
	waiting, stop := context.WithTimeout(d.ctx, briefWait)
	defer stop()
	all := map[string]answer[api.Vitals]{}
	for _, node := range nodes {
		if last, newer := peek(node); !last.Known() && last.Failure == "" {
			select {
			case <-newer:
			case <-waiting.Done():
			}
		}
		all[node.ID], _ = peek(node)
	}
	return all
}
