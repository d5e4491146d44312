package storage

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/csi"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/plain"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Addon declares it.
var Addon = addon.Addon{Objects: addObjects, OnNode: onNode, OnControlPlane: onControlPlane, NodeUnits: []units.Name{mirror.Unit}}

func onNode(n *addon.Node) addon.Parts {
	pools := &pool.Set{
		File: cluster.PoolFile, Dir: units.RunDir + "-pools", Config: n.Config, Node: func() string { return n.Self.Get().Name },
		Health: n.Board.Reporter(), RoomHealth: n.Board.Reporter(),
	}
	disk := &Disk{
		Partition: "/var", Dir: cluster.VolumesDir, Room: roomIn(pools), Pools: pools, Client: n.Client, Machine: n.Units,
		Self: n.Self, Assignment: n.Assignment, Contact: n.Contact,
		Checked: n.DataChecked, SetVolumes: n.SetVolumes, SetWitness: n.SetWitness,
		Health: n.Board.Reporter(), StaleHealth: n.Board.Reporter(), RepairHealth: n.Board.Reporter(), OrphanHealth: n.Board.Reporter(), LimitHealth: n.Board.Reporter(),
	}
	pools.Lacking = &disk.Lacking
	volumes := data{Set: pools, disk: disk, plain: &plain.Reader{Dir: units.RunDir + "-plain", Socket: component.ContainerdSocket}}
	volumes.mirrors = &mirror.Node{Folders: copies{volumes}, Copies: &disk.Copies, Client: n.Client, Units: n.Units, Self: n.Self, Contact: n.Contact}
	n.Volumes = volumes
	routes := disk.Routes(n.Keys)
	maps.Copy(routes, volumes.routes(n.Keys))
	maps.Copy(routes, volumes.mirrors.Routes(n.Keys))
	return addon.Parts{Runners: []addon.Runner{pools, disk, volumes.plain, volumes.mirrors, driver{n, mounts{disk, volumes.mirrors}}}, Routes: routes}
}

// driver runs the CSI driver, from when the node first needs it.
type driver struct {
	node *addon.Node
	mounts
}

// Run tries again after a failure, as on a disk that is out of inodes.
func (d driver) Run(ctx context.Context) error {
	_, err := d.disk.Pooled.Await(ctx, func(pooled bool) bool { return pooled })
	for live := err == nil; live; live = watch.Wait(ctx, syncPeriod) {
		served := &csi.Driver{Name: driverName, NodeID: string(d.node.Self.Get().ID), Version: d.node.Version, Volumes: d.mounts, Registered: d.refreshCache}
		if err := served.Serve(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("cannot serve the kubelet's volumes", "error", err)
		}
	}
	return nil
}

// refreshCache lets an edge node's kubelet register the driver without the uplink: it writes nothing if it reads that this is done.
func (d driver) refreshCache(ctx context.Context) {
	if node := d.node.Kubernetes.Get(); node.IsEdge() {
		client, err := kube.NewClient(node.Access().Kubeconfig("local"))
		if err == nil {
			err = client.ReadDrivers(ctx, node.Name)
		}
		if err != nil {
			slog.Warn("volumes may not be mounted after a boot without the uplink", "error", err)
		}
	}
}

func onControlPlane(plane *addon.ControlPlane) addon.Parts {
	mirrors := &mirror.Leader{Keys: plane.Keys, ClientFor: plane.ClientFor, Degraded: plane.Board.Reporter(), Unavailable: plane.Board.Reporter()}
	keeper := &Keeper{Mirrors: mirrors, CurrentTerm: plane.Leader.CurrentTerm, Keys: plane.Keys, NodeStatuses: plane.Leader.NodeStatuses, ClientFor: plane.ClientFor, DataHealth: plane.Board.Reporter()}
	enabled := func(a wire.Assignment) bool { return a.Settings.Has(cluster.LocalPath) }
	duty := func(ctx context.Context, t *leader.Term) error {
		return plane.WhileAPIReady(ctx, func(ctx context.Context, client *kube.Client) error {
			both, ctx := errgroup.WithContext(ctx)
			// Mirrored volumes that exist need their arbiter even with local-path disabled.
			both.Go(func() error { return mirrors.Lead(ctx, t, client) })
			both.Go(func() error {
				return watch.While(ctx, plane.Assignment, enabled, func(ctx context.Context) error { return keeper.keep(ctx, client) })
			})
			return both.Wait()
		})
	}
	// No kubelet has started yet if this is the first term after a restore.
	begin := func(t *leader.Term) error {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if err := t.EditVolumes(ctx, neverMakeEmpty); err != nil {
			slog.Warn("cannot check the hostPath volumes", "error", err)
		}
		return nil
	}
	routes := keeper.Routes()
	maps.Copy(routes, mirrors.Routes())
	return addon.Parts{
		Routes: routes, Leader: leader.Hooks{Begin: begin, Duty: duty, CheckRelease: checkRelease, Duties: mirrors.Duties},
		Describe: func(status *api.Status) { status.Mirrors = mirrors.Mirrors() },
		Metrics:  func(out *metrics.Scrape) { mirror.Metrics(out, mirrors.Mirrors()) },
	}
}

func checkRelease(ctx context.Context, t *leader.Term, to cluster.Release) error {
	if !to.IsFirst() {
		return nil
	}
	var claims []string
	err := t.EditVolumes(ctx, func(pv *corev1.PersistentVolume) bool {
		if v := keepOfVolume(*pv); v.limit > 0 && !v.doomed {
			claims = append(claims, v.shape.String())
		}
		return false
	})
	if err == nil && len(claims) > 0 {
		err = fmt.Errorf("%s could not mount the volumes of %s; copy them with `nodeinit volume export`, and delete those claims", to.Version, listed(claims))
	}
	return err
}
