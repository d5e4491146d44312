package api

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// Config is how far the cluster is with its configuration.
type Config struct {
	// Revision is the number of the last change.
	Revision int64 `json:"revision"`
	// Failure is why that was taken back, if it was.
	Failure string `json:"failure,omitempty"`
	// Waiting is empty once no machine that is on will change any more.
	Waiting string `json:"waiting,omitempty"`
}

// ApplyOrder changes the configuration.
type ApplyOrder struct {
	// Seed is what to follow. With Undo, the last revision that is in force is taken back instead.
	Seed *seed.Seed
	Undo bool
	// Machine names the one machine that is to follow, if not the cluster.
	Machine string
	// Author is for the history.
	Author string
	// Base is the last revision that the seed's author is known to have seen.
	Base int64
	// Expect, unless zero, refuses the order if the cluster is at another revision than that of an earlier plan.
	Expect int64
	// DryRun only returns the plan.
	DryRun bool
}

// ConfigPlan is what an order brings about. It holds no secret.
type ConfigPlan struct {
	// Revision is the cluster's once the call has returned.
	Revision int64 `json:"revision"`
	// Changed is false if the order makes no revision.
	Changed bool           `json:"changed"`
	Changes []ConfigChange `json:"changes"`
	// Notes say what does not change although one might expect it.
	Notes []string `json:"notes,omitempty"`
	// Overwrites are revisions after the order's Base, each with those of its keys that the order changes again.
	Overwrites []Revision `json:"overwrites,omitempty"`
	Undoes     int64      `json:"undoes,omitempty"`
}

// ConfigChange is how one key changes on some machines.
type ConfigChange struct {
	Key        string   `json:"key"`
	Machines   []string `json:"machines"`
	Everywhere bool     `json:"everywhere"`
	// AtOnce is true of a setting that no single machine can try.
	AtOnce bool `json:"atOnce,omitempty"`
	// Removed and Added are parts of its value.
	Removed []string `json:"removed,omitempty"`
	Added   []string `json:"added,omitempty"`
	// Restarts are units, and Reboots are machines.
	Restarts []string `json:"restarts,omitempty"`
	Reboots  []string `json:"reboots,omitempty"`
	// Deleted and Left are the objects that manifests lose. Those that may hold data are left, as are the releases that charts lose.
	Deleted []string `json:"deleted,omitempty"`
	Left    []string `json:"left,omitempty"`
}

// The states of a Revision.
const (
	RevisionRunning = "running"
	RevisionDone    = "done"
	RevisionFailed  = "failed"
	RevisionUndone  = "undone"
)

// Revision is one change to the configuration.
type Revision struct {
	Number int64 `json:"number"`
	// Kind is first, apply, card or undo.
	Kind string    `json:"kind"`
	Time time.Time `json:"time"`
	// Author is a person, or the machine whose card it was.
	Author string `json:"author"`
	// Machine is named if the change was for that one alone.
	Machine string   `json:"machine,omitempty"`
	Keys    []string `json:"keys"`
	Undoes  int64    `json:"undoes,omitempty"`
	State   string   `json:"state"`
	Failure string   `json:"failure,omitempty"`
}

// ShownConfig is a configuration without its secrets.
type ShownConfig struct {
	Revision int64  `json:"revision"`
	Machine  string `json:"machine,omitempty"`
	// Seed has the keys as user-data has them, and network-config beside those.
	Seed map[string]any `json:"seed"`
	// Own names, by machine, the keys in which that does not follow the cluster.
	Own map[string][]string `json:"own"`
}

// Apply gives an order to the leader at host, and returns once it is stored. The cluster does the rest by itself.
func (c *Client) Apply(ctx context.Context, host string, order ApplyOrder) (plan ConfigPlan, err error) {
	message := revision.Order{Machine: order.Machine, Undo: order.Undo, Author: order.Author, Base: order.Base, Expect: order.Expect, DryRun: order.DryRun}
	if s := order.Seed; !order.Undo {
		if s == nil {
			return plan, errors.New("the order has no seed")
		}
		if len(s.Mistakes) > 0 {
			return plan, s.Mistakes[0] // Without that key, the seed would take it from every machine.
		}
		if message.Values, err = keys.Of(s); err != nil {
			return plan, err
		}
		message.Hostname, message.InitialNodes, message.PodCIDR, message.ServiceCIDR = s.Hostname, s.Config.InitialNodes, s.Config.PodCIDR, s.Config.ServiceCIDR
	}
	err = c.newOrder(host, func() (err error) {
		plan, err = rpc.Trusted(rpc.Post[ConfigPlan](ctx, c.peer, host, wire.RouteApply, message))
		return err
	})
	return plan, err
}

// ShowConfig asks the leader at host for the cluster's configuration, or for that of a machine.
func (c *Client) ShowConfig(ctx context.Context, host, machine string) (shown ShownConfig, _ error) {
	err := c.newOrder(host, func() (err error) {
		shown, err = rpc.Trusted(rpc.Get[ShownConfig](ctx, c.peer, host, wire.RouteShowConfig+"?machine="+url.QueryEscape(machine)))
		return err
	})
	return shown, err
}

// ConfigHistory asks the leader at host for the revisions that it keeps, the oldest first.
func (c *Client) ConfigHistory(ctx context.Context, host string) (revisions []Revision, _ error) {
	err := c.newOrder(host, func() (err error) {
		revisions, err = rpc.Trusted(rpc.Get[[]Revision](ctx, c.peer, host, wire.RouteConfigHistory))
		return err
	})
	return revisions, err
}
