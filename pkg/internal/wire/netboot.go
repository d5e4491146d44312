package wire

import (
	"crypto/sha256"
	"fmt"
)

const (
	// RouteApprove takes an Approval, as a file.
	RouteApprove = "/v1/netboot/approve"
	// RouteBootFile gives the leader a part of the node's own system, by the name that follows.
	RouteBootFile = "/v1/netboot/files/"
	// PathKnock is on the leader's plain HTTP port, which anybody on the LAN may call.
	PathKnock = "/knock"
)

// Knock is what a machine that has booted from the network says of itself. None of it is proved.
type Knock struct {
	MAC string `json:"mac"`
	// Key is new at each boot. The seed is sealed to it.
	Key   [32]byte `json:"key"`
	Arch  string   `json:"arch"`
	Model string   `json:"model,omitempty"`
	// Note is the last message on its screen, once it has its seed.
	Note string `json:"note,omitempty"`
}

// Name is on the machine's screen too, where no other can have put it.
func (k Knock) Name() string { return fmt.Sprintf("new-%.5x", sha256.Sum256(k.Key[:])) }

// KnockAnswer is empty until the machine is approved.
type KnockAnswer struct {
	// Seed is the JSON of its files, in an anonymous NaCl box.
	Seed []byte `json:"seed,omitempty"`
}

// Approval gives a machine its seed.
type Approval struct {
	// Machine is a name or a MAC address.
	Machine string            `json:"machine"`
	Files   map[string][]byte `json:"files"`
}
