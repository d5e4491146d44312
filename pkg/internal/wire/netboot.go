package wire

const (
	// RouteApprove takes an Approval, as a file.
	RouteApprove = "/v1/netboot/approve"
	// RouteBootFile gives the leader a part of the node's own system, by the name that follows.
	RouteBootFile = "/v1/netboot/files/"
	// PathKnock is on the leader's plain HTTP port, which approved machines may call.
	PathKnock = "/knock"
)

// Knock is what an installer from the network tells the leader.
type Knock struct {
	// Key is new at each boot. The seed is sealed to it.
	Key [32]byte `json:"key"`
	// Note is the last message on its screen, once it has its seed.
	Note string `json:"note,omitempty"`
}

// KnockAnswer is empty once the seed has arrived.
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
