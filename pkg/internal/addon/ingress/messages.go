package ingress

import (
	"encoding/json"
	"net/netip"
	"time"
)

const (
	// answerHold is the longest that the leader holds an answer back.
	answerHold = 20 * time.Second
	// mostTaken keeps a report within the size of a message.
	mostTaken = 100
)

// report is what a node with the full token tells the leader, as it asks for its order.
type report struct {
	// Has is the digest of its order, and Serves that of the one by which its proxy goes, if that runs.
	Has    string `json:"has,omitempty"`
	Serves string `json:"serves,omitempty"`
	// Taken are names for which another device answers, with its address.
	Taken map[string]netip.Addr `json:"taken,omitempty"`
}

// order is zero for a node that is to run no proxy. It has only its Digest if the node has that.
type order struct {
	Digest string `json:"digest,omitempty"`
	// Table is a routes.Table, which the daemon only passes on.
	Table json.RawMessage       `json:"table,omitempty"`
	Names map[string]netip.Addr `json:"names,omitempty"`
}
