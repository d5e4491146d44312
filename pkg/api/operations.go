package api

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Restore makes the node at host the only voter of the cluster in a backup; the
// others follow it. It returns the least epoch that the status will then show.
func (c *Client) Restore(ctx context.Context, host string, backup io.Reader) (epoch int64, _ error) {
	return c.rebuild(host, func() (rpc.Answer[wire.Recovered], error) {
		return rpc.Upload[wire.Recovered](ctx, c.peer, host, wire.RouteRestore, backup)
	})
}

// Recover makes the voter at host go on alone after the quorum was lost, and
// returns an epoch as Restore does.
func (c *Client) Recover(ctx context.Context, host string) (epoch int64, _ error) {
	return c.rebuild(host, func() (rpc.Answer[wire.Recovered], error) {
		return rpc.Post[wire.Recovered](ctx, c.peer, host, wire.RouteRecover, struct{}{})
	})
}

// ReleasePledge frees the blank machine at host, if it has the condition PledgeStranded.
func (c *Client) ReleasePledge(ctx context.Context, host string) error {
	return c.order(host, func() error {
		_, err := rpc.Trusted(rpc.Post[struct{}](ctx, c.peer, host, wire.RouteRelease, struct{}{}))
		return err
	})
}

func (c *Client) rebuild(host string, call func() (rpc.Answer[wire.Recovered], error)) (int64, error) {
	var done wire.Recovered
	err := c.order(host, func() (err error) {
		done, err = rpc.Trusted(call())
		return err
	})
	return done.Epoch, err
}

// NodeAction is something that takes a node down.
type NodeAction string

// The actions. Each drains the node first, and is refused if it would cost the quorum.
const (
	// Remove takes the node out of the cluster for good.
	Remove NodeAction = "remove"
	// Reset removes the node and has it wipe itself, after which it joins as a new one.
	Reset NodeAction = "reset"
	// Reboot restarts the machine.
	Reboot NodeAction = "reboot"
	// Shutdown switches the machine off. It is opened to pods again once it is back.
	Shutdown NodeAction = "shutdown"
	// Rename reboots the node under the order's NewName, with its volumes.
	Rename NodeAction = "rename"
)

// NodeOrder names a node and what to do with it.
type NodeOrder struct {
	Name    string
	Action  NodeAction
	NewName string
	// NoDrain skips the drain. The machine still stops its pods in order.
	NoDrain bool
	// Force skips the drain too, lets the only voter reboot, and lets a reset wipe volumes.
	Force bool
}

// OrderNode gives an order to the leader at host. It returns once the node has had its turn and
// is drained; the cluster does the rest by itself. If ctx ends before that, the order is withdrawn.
func (c *Client) OrderNode(ctx context.Context, host string, order NodeOrder) error {
	route, known := map[NodeAction]string{Remove: wire.RouteRemove, Reset: wire.RouteRemove, Reboot: wire.RouteReboot, Shutdown: wire.RouteShutdown, Rename: wire.RouteRename}[order.Action]
	if !known {
		return fmt.Errorf("unknown action %q", order.Action)
	}
	return c.order(host, func() error {
		message := wire.NodeOrder{Name: order.Name, NewName: order.NewName, Reset: order.Action == Reset, NoDrain: order.NoDrain, Force: order.Force}
		_, err := rpc.Trusted(rpc.Post[struct{}](ctx, c.peer, host, route, message))
		return err
	})
}

// Halt tells the leader at host to switch off every machine but the edge nodes: first the workers, and then the voters.
// It returns once that is ordered, and names those that may stay on, because they are rebooting or of an earlier release.
func (c *Client) Halt(ctx context.Context, host string) (missed []string, _ error) {
	err := c.order(host, func() (err error) {
		missed, err = rpc.Trusted(rpc.Post[[]string](ctx, c.peer, host, wire.RouteHalt, struct{}{}))
		return err
	})
	return missed, err
}

// order makes a call that takes the full token. A refusal speaks for itself; other errors get the host.
func (c *Client) order(host string, call func() error) error {
	if !c.keys.IsFull() {
		return rpc.ErrForbidden
	}
	err := call()
	if _, refused := errors.AsType[*rpc.Refusal](err); err != nil && !refused {
		return fmt.Errorf("ask %s: %w", host, err)
	}
	return err
}
