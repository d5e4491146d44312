// Package csi is how the kubelet mounts volumes and measures them. All else that a CSI driver's sidecars would do is the leader's.
package csi

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// socket is in the folder that the kubelet watches.
const socket = "/var/lib/kubelet/plugins_registry/nodeinit.sock"

// Volumes are the node's, by their handles.
type Volumes interface {
	// Path fails unless the data is there to be used.
	Path(ctx context.Context, handle string) (string, error)
	Use(ctx context.Context, handle string) (used, available, size int64, _ error)
}

// Driver serves the kubelet.
type Driver struct {
	spec.UnimplementedIdentityServer
	spec.UnimplementedNodeServer
	registration.UnimplementedRegistrationServer

	Name, NodeID, Version string
	Volumes               Volumes
	// Registered is called each time that the kubelet has told Kubernetes of the driver.
	Registered func(context.Context)
}

// Serve works until ctx ends. Mounts outlast it.
func (d *Driver) Serve(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(socket), 0o750), os.RemoveAll(socket)); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	spec.RegisterIdentityServer(server, d)
	spec.RegisterNodeServer(server, d)
	registration.RegisterRegistrationServer(server, d)
	defer context.AfterFunc(ctx, server.Stop)()
	return server.Serve(listener)
}

// GetInfo names the driver to the kubelet, which then calls it on the same socket.
func (d *Driver) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: d.Name, SupportedVersions: []string{"1.0.0"}}, nil
}

// NotifyRegistrationStatus takes the kubelet's verdict. After a failure that tries again by itself.
func (d *Driver) NotifyRegistrationStatus(ctx context.Context, verdict *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if verdict.GetPluginRegistered() {
		d.Registered(ctx)
	} else {
		slog.Warn("the kubelet cannot register the driver of volumes", "error", verdict.GetError())
	}
	return &registration.RegistrationStatusResponse{}, nil
}

// GetPluginInfo implements CSI.
func (d *Driver) GetPluginInfo(context.Context, *spec.GetPluginInfoRequest) (*spec.GetPluginInfoResponse, error) {
	return &spec.GetPluginInfoResponse{Name: d.Name, VendorVersion: d.Version}, nil
}

// NodeGetInfo implements CSI.
func (d *Driver) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: d.NodeID}, nil
}

// NodeGetCapabilities implements CSI.
func (*Driver) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	stats := &spec.NodeServiceCapability_Rpc{Rpc: &spec.NodeServiceCapability_RPC{Type: spec.NodeServiceCapability_RPC_GET_VOLUME_STATS}}
	return &spec.NodeGetCapabilitiesResponse{Capabilities: []*spec.NodeServiceCapability{{Type: stats}}}, nil
}

// NodePublishVolume mounts a volume for a pod. It never makes one.
func (d *Driver) NodePublishVolume(ctx context.Context, r *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	if r.GetVolumeCapability().GetMount() == nil {
		return nil, status.Error(codes.InvalidArgument, "the volume is a file system, and no block device")
	}
	target := r.GetTargetPath()
	source, err := d.Volumes.Path(ctx, r.GetVolumeId())
	if err != nil {
		return nil, status.Error(codes.NotFound, err.Error())
	}
	if err := os.MkdirAll(target, 0o750); err != nil {
		return nil, err
	}
	mounted, err := mountinfo.Mounted(target)
	if err == nil && !mounted {
		err = unix.Mount(source, target, "", unix.MS_BIND, "")
	}
	if err == nil && r.GetReadonly() {
		err = unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|unix.MS_NOATIME, "")
	}
	return &spec.NodePublishVolumeResponse{}, err
}

// NodeUnpublishVolume implements CSI. It removes the mount's folder only if that is empty.
func (*Driver) NodeUnpublishVolume(_ context.Context, r *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	err := unix.Unmount(r.GetTargetPath(), unix.UMOUNT_NOFOLLOW)
	if err == nil || errors.Is(err, unix.EINVAL) { // It was no mount.
		err = unix.Rmdir(r.GetTargetPath())
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return &spec.NodeUnpublishVolumeResponse{}, err
}

// NodeGetVolumeStats implements CSI. btrfs has no limit on inodes.
func (d *Driver) NodeGetVolumeStats(ctx context.Context, r *spec.NodeGetVolumeStatsRequest) (*spec.NodeGetVolumeStatsResponse, error) {
	used, available, size, err := d.Volumes.Use(ctx, r.GetVolumeId())
	return &spec.NodeGetVolumeStatsResponse{Usage: []*spec.VolumeUsage{{Unit: spec.VolumeUsage_BYTES, Used: used, Available: available, Total: size}}}, err
}
