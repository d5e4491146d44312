package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// rotationSteps are in their order, each with its words.
var rotationSteps = [][2]string{
	{"trust", "Trust the new keys"}, {"sign", "Sign with them"}, {"renew", "Renew certificates and Secrets"}, {"drop", "Drop the old keys"}, {"sweep", "Check the Secrets again"},
}

// change is something that goes through the cluster step by step.
type change struct {
	Key, Title string
	State      mark
	Done, Of   int
	// Waiting is what is in its way.
	Waiting string
	Steps   []step
}

type step struct {
	Name  string
	State mark
}

type progress struct {
	Changes []change
	Jobs    []jobState
}

func (d *Dashboard) progressOf(s sighting) progress {
	return progress{Changes: changesOf(s.Status), Jobs: d.jobs.list()}
}

// UnderWay leaves out what has ended.
func (p progress) UnderWay() progress {
	return progress{
		Changes: slices.DeleteFunc(slices.Clone(p.Changes), func(c change) bool { return c.State.Tone != busy }),
		Jobs:    slices.DeleteFunc(slices.Clone(p.Jobs), func(j jobState) bool { return j.Ended }),
	}
}

var (
	done     = mark{good, "Done"}
	underWay = mark{busy, "Under way"}
	waiting  = mark{unknown, "Waiting"}
)

func (c *change) add(name string, state mark) {
	if c.Steps, c.Of = append(c.Steps, step{name, state}), c.Of+1; state == done {
		c.Done++
	}
}

// changesOf has what is under way first, and then the last of each kind.
func changesOf(status api.Status) (all []change) {
	if status.Upgrade != nil {
		all = append(all, upgradeOf(*status.Upgrade))
	}
	if status.Config != nil && status.Config.Revision > 0 {
		all = append(all, applyOf(*status.Config, status.Nodes))
	}
	if status.Rotation != nil {
		all = append(all, rotationOf(*status.Rotation))
	}
	for _, node := range status.Nodes {
		if order := node.Order; order != nil {
			all = append(all, change{Key: node.ID, Title: fmt.Sprintf("The order to %s %s", order.Action, node.Name), State: mark{busy, "At the stage " + order.Stage}, Waiting: order.Waiting})
		}
	}
	slices.SortStableFunc(all, func(a, b change) int {
		return map[tone]int{good: 1}[a.State.Tone] - map[tone]int{good: 1}[b.State.Tone]
	})
	return all
}

func waitsFor(what string) string {
	if what == "" {
		return ""
	}
	return "it waits for " + what
}

func upgradeOf(u api.Upgrade) change {
	c := change{Key: "upgrade", Title: "The upgrade to " + u.To, Waiting: u.Reason, State: map[string]mark{api.UpgradeRunning: underWay, api.UpgradeHalted: {bad, "Halted"}, api.UpgradeDone: done}[u.State]}
	for _, node := range u.Nodes {
		c.add(node.Name, cmp.Or(map[string]mark{
			api.UpgradeDone: done, "waiting": waiting, "failed": {bad, "Failed: " + node.Reason}, "trial": {busy, "On trial"},
			"writing": {busy, fmt.Sprintf("Writing its idle slot, %d%%", node.Percent)}, "draining": {busy, "Draining"}, "rebooting": {busy, "Rebooting"},
		}[node.Step], mark{busy, node.Step}))
	}
	return c
}

func applyOf(config api.Config, nodes []api.Node) change {
	c := change{Key: "apply", Title: fmt.Sprintf("Revision %d of the configuration", config.Revision), State: done, Waiting: waitsFor(config.Waiting)}
	for _, node := range nodes {
		c.add(node.Name, map[bool]mark{true: waiting, false: done}[node.Behind])
	}
	switch {
	case config.Waiting != "":
		c.State = underWay
	case config.Failure != "":
		c.State, c.Waiting, c.Steps, c.Of = mark{warning, "Taken back"}, config.Failure, nil, 0
	case c.Done < c.Of:
		c.State = mark{warning, "Some machines are behind"}
	}
	return c
}

func rotationOf(r api.Rotation) change {
	c, state := change{Key: "rotation", Title: "The rotation of the keys", State: done, Waiting: waitsFor(r.Waiting)}, done
	for _, s := range rotationSteps {
		if s[0] == r.Step {
			c.add(s[1], underWay)
			c.State, state = underWay, waiting
		} else {
			c.add(s[1], state)
		}
	}
	if r.Step == "" && len(r.Behind) > 0 {
		c.State, c.Waiting = mark{warning, "Some machines are behind"}, waitsFor(strings.Join(r.Behind, ", "))
	}
	return c
}
