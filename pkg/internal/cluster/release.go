package cluster

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/version"
)

// Release is what an image holds. Two releases of one Version count as the same.
type Release struct {
	Version    string `json:"version"`
	Kubernetes string `json:"kubernetes"`
	Etcd       string `json:"etcd"`
	// Storage and OldestReader are the release's state.Generation and state.OldestReader.
	Storage      int `json:"storage"`
	OldestReader int `json:"oldestReader"`
	// Built is in seconds since 1970.
	Built int64 `json:"built"`
}

// IsFirst is true of the release that knows no sized volume, shutdown, rename, revocation or rotation.
func (r Release) IsFirst() bool { return r.Storage == 1 }

// Older goes by what is inside, since a Version can be any word.
func (r Release) Older(other Release) bool {
	return r.Version != other.Version && cmp.Or(
		compareVersions(r.Kubernetes, other.Kubernetes), compareVersions(r.Etcd, other.Etcd),
		cmp.Compare(r.Storage, other.Storage), cmp.Compare(r.Built, other.Built)) < 0
}

// Minor numbers the minor releases of a program, so that the next is one more. It is 0 for what is no version.
func Minor(text string) int {
	parsed := parseVersion(text)
	return int(parsed.Major()*1000 + parsed.Minor())
}

func compareVersions(a, b string) int {
	return cmp.Or(cmp.Compare(Minor(a), Minor(b)), cmp.Compare(parseVersion(a).Patch(), parseVersion(b).Patch()))
}

func parseVersion(text string) *version.Version {
	if parsed, err := version.ParseGeneric(text); err == nil {
		return parsed
	}
	return version.MajorMinor(0, 0)
}

// Bundle names one signed build of a release, in a file or in a slot.
type Bundle struct {
	Release
	Arch   string `json:"arch"`
	Digest string `json:"digest"`
	// Key is the ID of the key that signed it.
	Key string `json:"key"`
}

// Slots is what a node says of the systems on its disk.
type Slots struct {
	Running Bundle   `json:"running,omitzero"`
	Idle    Bundle   `json:"idle,omitzero"`
	Uploads []Bundle `json:"uploads,omitempty"`
	// Keys are those that the running system trusts.
	Keys []string `json:"keys,omitempty"`
	// Trial is true until the running slot is confirmed.
	Trial bool `json:"trial,omitempty"`
	// GaveUp is why the last trial ended, if it could say.
	GaveUp string `json:"gaveUp,omitempty"`
	Work   Work   `json:"work,omitzero"`
}

// Bundles returns what the node can pass on, the idle slot first.
func (s Slots) Bundles() []Bundle { return append([]Bundle{s.Idle, s.Running}, s.Uploads...) }

// Work is how far a node is with writing its idle slot.
type Work struct {
	// NodeUpgrade is the ID of the order.
	NodeUpgrade int64 `json:"move"`
	Percent     int   `json:"percent,omitempty"`
	// Written is true once the slot has been read back.
	Written bool `json:"written,omitempty"`
	// Obstacle may pass, and Failure will not.
	Obstacle string `json:"obstacle,omitempty"`
	Failure  string `json:"failure,omitempty"`
}
