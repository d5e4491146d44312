package wire

// The routes for the cluster's configuration. The leader answers all of them.
const (
	// RouteCard takes what a node's card says, and RouteConfig gives the caller what it is to run with.
	RouteCard   = "/v1/config/card"
	RouteConfig = "/v1/config"
	// These are the operator's.
	RouteApply         = "/v1/config/apply"
	RouteShowConfig    = "/v1/config/show"
	RouteConfigHistory = "/v1/config/history"
)

// ConfigOrder is the leader's word on a node's configuration. The zero order leaves that as it is.
type ConfigOrder struct {
	// WantsCard is true until the cluster knows what the node's card says.
	WantsCard bool `json:"wantsCard,omitempty"`
	// Digest stands for what the node is to run with. Revision is set while it does not.
	Digest   string `json:"digest,omitempty"`
	Revision int64  `json:"revision,omitempty"`
	// Go is the node's turn to try it. Until then it only reads it.
	Go bool `json:"go,omitempty"`
	// Unmet says what its card asks for in vain.
	Unmet string `json:"unmet,omitempty"`
}

// ConfigStatus is how a node stands with its configuration. A release from before revisions has the zero status.
type ConfigStatus struct {
	Stage ConfigStage `json:"stage"`
	// Has is the digest of the last one that passed its trial, and empty after an edit to the card.
	Has string `json:"has,omitempty"`
	// Next is the digest of one that the node has read, and Needs is what that takes.
	Next    string        `json:"next,omitempty"`
	Needs   Disruption    `json:"needs,omitempty"`
	Refused ConfigRefusal `json:"refused,omitzero"`
}

// ConfigStage is what a node is doing about its configuration.
type ConfigStage string

// The stages.
const (
	ConfigIdle ConfigStage = "idle"
	// ConfigEdited lasts until the leader has heard of an edit to the card.
	ConfigEdited ConfigStage = "edited"
	// ConfigStaged waits for a reboot.
	ConfigStaged ConfigStage = "staged"
	ConfigTrial  ConfigStage = "trial"
)

// Disruption is what a change takes. The greater disturbs more.
type Disruption int

// The disruptions.
const (
	NeedsNothing Disruption = iota
	NeedsRestart
	NeedsReboot
)

// ConfigRefusal is a configuration that a node went back from. It tries none twice in one revision.
type ConfigRefusal struct {
	Digest   string `json:"digest"`
	Revision int64  `json:"revision"`
	Cause    string `json:"cause"`
}

// Answers reports whether this is the refusal of an order.
func (r ConfigRefusal) Answers(order ConfigOrder) bool {
	return r.Digest != "" && r.Digest == order.Digest && r.Revision == order.Revision
}
