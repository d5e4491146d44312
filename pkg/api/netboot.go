package api

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// Newcomer is a machine that has tried to boot from the network.
type Newcomer struct {
	// Name is made of the end of its MAC address.
	Name  string        `json:"name"`
	MAC   string        `json:"mac"`
	Arch  string        `json:"arch,omitempty"`
	State NewcomerState `json:"state"`
	// Note is its installer's last message, or why it cannot boot.
	Note string `json:"note,omitempty"`
}

// NewcomerState is how far a newcomer is.
type NewcomerState string

// The states.
const (
	NewcomerWaiting    NewcomerState = "waiting"
	NewcomerApproved   NewcomerState = "approved"
	NewcomerBooting    NewcomerState = "booting"
	NewcomerInstalling NewcomerState = "installing"
)

// Approve has the leader give a seed to the newcomer with that name or MAC address.
func (c *Client) Approve(ctx context.Context, leader, machine string, files seed.Files) (Newcomer, error) {
	approval, err := json.Marshal(wire.Approval{Machine: machine, Files: files})
	if err != nil {
		return Newcomer{}, err
	}
	return rpc.Trusted(rpc.Upload[Newcomer](ctx, c.peer, leader, wire.RouteApprove, bytes.NewReader(approval)))
}
