package api

import (
	"context"
	"fmt"

	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// MirrorState says how safe a mirrored volume's data is.
type MirrorState string

// The states.
const (
	MirrorInSync     MirrorState = "in-sync"
	MirrorCatchingUp MirrorState = "catching-up"
	MirrorOneCopy    MirrorState = "one-copy"
	// MirrorUnavailable has no copy that a pod could use.
	MirrorUnavailable MirrorState = "unavailable"
	// MirrorStarting is being made, or its nodes have yet to report to a new leader.
	MirrorStarting MirrorState = "starting"
)

// Mirror is a volume of the class mirrored.
type Mirror struct {
	// Claim is NAMESPACE/NAME.
	Claim string      `json:"claim"`
	State MirrorState `json:"state"`
	// Percent is how far a catch-up is.
	Percent int `json:"percent,omitempty"`
	// Why says what is missing, unless it is in sync.
	Why    string       `json:"why,omitempty"`
	Copies []MirrorCopy `json:"copies"`
}

// MirrorCopy is one of a mirrored volume's two copies.
type MirrorCopy struct {
	Node   string `json:"node"`
	Folder string `json:"folder"`
	// Current is true if it has every write that was acknowledged, and InUse if pods write through it.
	Current bool `json:"current"`
	InUse   bool `json:"inUse"`
}

// Summary returns the state, with the progress of a catch-up.
func (m Mirror) Summary() string {
	if m.State == MirrorCatchingUp {
		return fmt.Sprintf("%s:%d%%", m.State, m.Percent)
	}
	return string(m.State)
}

// PromoteOrder makes the copy on one node the volume, though it may lack writes.
type PromoteOrder struct {
	Claim  string `json:"claim"`
	Node   string `json:"node"`
	DryRun bool   `json:"dryRun,omitempty"`
	// Loses must be what a dry run has answered.
	Loses string `json:"loses,omitempty"`
}

// Audit words it for the audit log.
func (o PromoteOrder) Audit() (what string, changes bool) {
	return "claim=" + o.Claim + " node=" + o.Node, !o.DryRun
}

// PromoteCopy gives an order to the leader at host, and returns what is lost by it.
func (c *Client) PromoteCopy(ctx context.Context, host string, order PromoteOrder) (loses string, _ error) {
	err := c.order(host, func() (err error) {
		loses, err = rpc.Trusted(rpc.Post[string](ctx, c.peer, host, wire.RoutePromoteCopy, order))
		return err
	})
	return loses, err
}
