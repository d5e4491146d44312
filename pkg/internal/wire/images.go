package wire

import (
	"net/netip"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
)

// The routes by which nodes share images. Any node answers the first, and the leader the others.
const (
	RouteImageBlob   = "/v1/images/blob"
	RouteSyncImages  = "/v1/images/sync"
	RouteLocateImage = "/v1/images/locate"
	RouteRecordImage = "/v1/images/record"
	RouteListImages  = "/v1/images"
)

// ImageRecord is what a name stands for. Only a holder of the full token has a say in that.
type ImageRecord struct {
	Name    string                                   `json:"name"`
	Targets map[platform.Platform]ocispec.Descriptor `json:"targets,omitempty"`
	// Imported is false for a name that the leader has had from its registry, with no pod's pull secret.
	Imported bool `json:"imported,omitempty"`
	// NeedsLogin is true if the leader had a login for that registry from the seed.
	NeedsLogin bool `json:"needsLogin,omitempty"`
	// Removed is when an import was, in Unix seconds. The record stays, for the nodes that were off.
	Removed int64 `json:"removed,omitempty"`
}

// Audit words it for the audit log.
func (r ImageRecord) Audit() (what string, changes bool) { return "image=" + r.Name, true }

// HeldImage is an image that a node has.
type HeldImage struct {
	Name     string             `json:"name"`
	Target   ocispec.Descriptor `json:"target"`
	Imported bool               `json:"imported,omitempty"`
}

// ImageWhereabouts is the answer on RouteLocateImage.
type ImageWhereabouts struct {
	// Record is zero for a name that the cluster cannot vouch for.
	Record ImageRecord `json:"record,omitzero"`
	// Holders say that they have an image of the same repository. The likeliest come first.
	Holders []netip.Addr `json:"holders,omitempty"`
}

// SharedImage is a record, with the names of the nodes that answer and have each platform of it.
type SharedImage struct {
	ImageRecord
	Holders map[platform.Platform][]string
}

// Is reports whether a node of a platform that has the digest has this image.
func (r ImageRecord) Is(node platform.Platform, held digest.Digest) bool {
	target, has := r.Targets[node]
	return has && target.Digest == held
}
