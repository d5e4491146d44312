package api

import (
	"context"
	"io"
	"net/url"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// VolumeState says who a volume's data belongs to.
type VolumeState string

// The states.
const (
	VolumeInUse VolumeState = "in-use"
	// VolumeReleased has a PersistentVolume, and no claim.
	VolumeReleased VolumeState = "released"
	// VolumeOrphaned has no PersistentVolume, and was not deleted.
	VolumeOrphaned VolumeState = "orphaned"
	// VolumeDeleted is in its node's trash.
	VolumeDeleted VolumeState = "deleted"
	// VolumeHeld is on a disk that may be stale.
	VolumeHeld VolumeState = "held"
	// VolumeOffline is on a disk that is missing.
	VolumeOffline VolumeState = "offline"
	// VolumeUnknown is on a node that has no word from the leader.
	VolumeUnknown VolumeState = "unknown"
)

// Claim is what it takes to make a PersistentVolumeClaim again.
type Claim = cluster.Claim

// Volume is the data of a local volume, or one copy of a mirrored one.
type Volume struct {
	// Claim is NAMESPACE/NAME. It is empty for a folder that never had one.
	Claim  string      `json:"claim"`
	Node   string      `json:"node"`
	Folder string      `json:"folder"`
	State  VolumeState `json:"state"`
	// Bytes is what it holds, and Limit what it may. A plain folder has no limit.
	Bytes int64 `json:"bytes,omitempty"`
	Limit int64 `json:"limit,omitempty"`
	// Disk is "data" for the data partition, or the UUID of a second disk. It is empty for a plain folder.
	Disk string `json:"disk,omitempty"`
	// Mirror is the Summary of the mirrored volume that it is a copy of, and Outdated whether it lacks writes. Only `volume list` sets them.
	Mirror   string `json:"mirror,omitempty"`
	Outdated bool   `json:"outdated,omitempty"`
	// Freshness is higher for the better of a mirrored volume's copies.
	Freshness int64 `json:"freshness,omitempty"`
	// DeletedAt is by the node's clock, and KeptSeconds is how long the node has run since.
	DeletedAt   time.Time `json:"deletedAt,omitzero"`
	KeptSeconds int64     `json:"keptSeconds,omitempty"`
	Spec        Claim     `json:"spec,omitzero"`
}

// RestoreOrder gives data back to its claim.
type RestoreOrder struct {
	Volume Volume `json:"volume"`
	DryRun bool   `json:"dryRun,omitempty"`
	// Mirror gives the claim a mirrored volume, made of the local one that it has.
	Mirror bool `json:"mirror,omitempty"`
	// Replaces must be what a dry run has answered.
	Replaces string `json:"replaces,omitempty"`
}

// Audit words it for the audit log.
func (o RestoreOrder) Audit() (what string, changes bool) {
	what, _ = o.Volume.Audit()
	return what, !o.DryRun
}

// Audit words an order about the volume for the audit log.
func (v Volume) Audit() (what string, changes bool) {
	return "claim=" + v.Claim + " folder=" + v.Folder, true
}

// RestorePlan is what a restore does to a claim of that name that has another volume.
type RestorePlan struct {
	// Replaces is that PersistentVolume, which is treated as that of any deleted claim.
	Replaces string `json:"replaces,omitempty"`
	// Pods are deleted, for their controllers to make again.
	Pods []string `json:"pods,omitempty"`
}

// Volumes lists the data on the node at host.
func (c *Client) Volumes(ctx context.Context, host string) (volumes []Volume, _ error) {
	err := c.order(host, func() error {
		answer, err := rpc.Get[[]Volume](ctx, c.peer, host, wire.RouteVolumes)
		volumes = answer.Body
		return err
	})
	return volumes, err
}

// RestoreVolume gives an order to the leader at host, and returns once the claim is bound.
func (c *Client) RestoreVolume(ctx context.Context, host string, order RestoreOrder) (plan RestorePlan, _ error) {
	err := c.order(host, func() (err error) {
		plan, err = rpc.Trusted(rpc.Post[RestorePlan](ctx, c.peer, host, wire.RouteRestoreVolume, order))
		return err
	})
	return plan, err
}

// DiscardVolume has the node at host move an orphan to its trash.
func (c *Client) DiscardVolume(ctx context.Context, host string, volume Volume) error {
	return c.order(host, func() error {
		_, err := rpc.Post[struct{}](ctx, c.peer, host, wire.RouteDiscardVolume, volume)
		return err
	})
}

// AcceptVolumes has the node at host go on with its data, though that may be stale or damaged.
func (c *Client) AcceptVolumes(ctx context.Context, host string) error {
	return c.order(host, func() error {
		_, err := rpc.Post[struct{}](ctx, c.peer, host, wire.RouteAcceptVolumes, struct{}{})
		return err
	})
}

// ExportVolume copies a volume on the node at host as a tar file, from one point in time. Its files are under "data".
func (c *Client) ExportVolume(ctx context.Context, host string, volume Volume, to io.Writer) error {
	return c.order(host, func() error {
		return c.peer.Download(ctx, host, wire.RouteExportVolume+"?folder="+url.QueryEscape(volume.Folder), to)
	})
}

// FormatOrder erases a disk that the seed names, for volumes.
type FormatOrder struct {
	// Serial is the disk's, or its WWN or model if it has none.
	Serial string `json:"serial"`
	DryRun bool   `json:"dryRun,omitempty"`
}

// Audit words it for the audit log.
func (o FormatOrder) Audit() (what string, changes bool) { return "disk=" + o.Serial, !o.DryRun }

// FormatDisk gives an order to the node at host, and returns which disk that is and what it held.
func (c *Client) FormatDisk(ctx context.Context, host string, order FormatOrder) (description string, _ error) {
	err := c.order(host, func() error {
		answer, err := rpc.Post[string](ctx, c.peer, host, wire.RouteFormatDisk, order)
		description = answer.Body
		return err
	})
	return description, err
}
