package images

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/diff"
	ctrimages "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	namespace   = "k8s.io"
	snapshotter = "overlayfs"

	pinnedLabel  = "io.cri-containerd.pinned"
	managedLabel = "io.cri-containerd.image"
	// sourceLabel holds the folder that an image came from, and so marks our pins.
	sourceLabel = "nodeinit.internal/source"
)

// store is containerd, as one folder of archives sees it.
type store struct {
	client   *containerd.Client
	source   string
	platform platforms.MatchComparer
}

func (s store) labels() map[string]string {
	return map[string]string{pinnedLabel: "pinned", managedLabel: "managed", sourceLabel: s.source}
}

// ensure makes name a pinned, unpacked image of target.
func (s store) ensure(ctx context.Context, from *archive, name string, target ocispec.Descriptor) error {
	if present, err := s.has(ctx, name, target); present || err != nil {
		return err
	}
	started := time.Now()
	ctx, release, err := s.lease(ctx, target)
	if err != nil {
		return err
	}
	defer release()

	if err := from.copyTo(ctx, s.client.ContentStore(), target, s.platform); err != nil {
		return err
	}
	// The name comes last. So a power cut leaves no name on half an image, and
	// CRI never sees one early and unpacks it itself, without syncing.
	record := ctrimages.Image{Name: name, Target: target, Labels: s.labels()}
	image := containerd.NewImageWithPlatform(s.client, record, s.platform)
	if err := image.Unpack(ctx, snapshotter, containerd.WithUnpackApplyOpts(diff.WithSyncFs(true))); err != nil {
		return fmt.Errorf("unpack: %w", err)
	}
	_, err = s.client.ImageService().Create(ctx, record)
	if errdefs.IsAlreadyExists(err) {
		_, err = s.client.ImageService().Update(ctx, record, "target", "labels")
	}
	if err != nil {
		return fmt.Errorf("name the image: %w", err)
	}
	slog.Info("imported a system image", "image", name, "took", time.Since(started).Round(time.Millisecond))
	return nil
}

func (s store) has(ctx context.Context, name string, target ocispec.Descriptor) (bool, error) {
	record, err := s.client.ImageService().Get(ctx, name)
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	if err != nil || record.Target.Digest != target.Digest {
		return false, err
	}
	for key, value := range s.labels() {
		if record.Labels[key] != value {
			return false, nil
		}
	}
	unpacked, err := containerd.NewImageWithPlatform(s.client, record, s.platform).IsUnpacked(ctx, snapshotter)
	if errdefs.IsNotFound(err) {
		return false, nil // Somebody deleted its content.
	}
	return unpacked, err
}

// lease shields an import from the garbage collector. Its ID is fixed, so the
// next attempt takes over what a crash left and frees it, whatever the clock says.
func (s store) lease(ctx context.Context, target ocispec.Descriptor) (context.Context, func(), error) {
	lease := leases.Lease{ID: "nodeinit-" + target.Digest.String()}
	service := s.client.LeasesService()
	if _, err := service.Create(ctx, leases.WithID(lease.ID)); err != nil && !errdefs.IsAlreadyExists(err) {
		return nil, nil, fmt.Errorf("take a lease: %w", err)
	}
	release := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if err := service.Delete(ctx, lease); err != nil {
			slog.Debug("lease not released", "lease", lease.ID, "error", err)
		}
	}
	return leases.WithLease(ctx, lease.ID), release, nil
}

// unpinOthers leaves the system images of an earlier release to the kubelet's collector.
func (s store) unpinOthers(ctx context.Context, current map[string]bool) error {
	records, err := s.client.ImageService().List(ctx, fmt.Sprintf("labels.%q==%q", sourceLabel, s.source))
	if err != nil {
		return fmt.Errorf("list images: %w", err)
	}
	var failures []error
	for _, record := range records {
		if !current[record.Name] {
			maps.DeleteFunc(record.Labels, func(key, _ string) bool { return key == pinnedLabel || key == sourceLabel })
			if _, err := s.client.ImageService().Update(ctx, record, "labels"); err != nil && !errdefs.IsNotFound(err) {
				failures = append(failures, fmt.Errorf("unpin %s: %w", record.Name, err))
			}
		}
	}
	return errors.Join(failures...)
}
