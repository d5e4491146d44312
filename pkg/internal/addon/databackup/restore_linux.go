package databackup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// inspect asks every node. One that is on and does not say what it has is an error, or its volumes would seem to be lost.
func (c *coordinator) inspect(ctx context.Context) (r ruins, err error) {
	if r.items, r.nodes, err = c.look(ctx); err != nil {
		return r, err
	}
	client, err := c.kubernetes()
	if err != nil {
		return r, err
	}
	if r.objects, err = client.Nodes(ctx); err != nil {
		return r, err
	}
	if r.pods, err = client.PodsByClaim(ctx); err != nil {
		return r, err
	}
	r.has, r.room = map[string]map[string]api.VolumeState{}, map[string]int64{}
	var (
		mu     sync.Mutex
		asking errgroup.Group
	)
	var folders []string
	for _, it := range r.items {
		folders = append(folders, it.Folder)
	}
	asking.SetLimit(nodesAtOnce)
	for _, node := range slices.DeleteFunc(slices.Clone(r.nodes), func(n wire.PeerStatus) bool { return !n.Live() }) {
		asking.Go(func() error {
			volumes, err := c.volumesOn(ctx, node, "")
			free, roomErr := ask[room](ctx, c, node, wire.RouteRoom)
			mu.Lock()
			defer mu.Unlock()
			if rpc.IsUnknownRoute(err) { // The first release only marks its folders in its report.
				volumes, err, roomErr = storage.Marked(node, folders), nil, nil
			}
			r.has[node.Name], r.room[node.Name] = map[string]api.VolumeState{}, free.ForVolumes
			for _, volume := range volumes {
				// A copy that was given up says nothing of the volume.
				if handle := mirror.HandleOf(volume.Folder); handle == volume.Folder || volume.State != api.VolumeDeleted {
					r.has[node.Name][handle] = volume.State
				}
			}
			if err = cmp.Or(err, roomErr); err != nil {
				return fmt.Errorf("ask %s for its volumes: %w", node.Name, err)
			}
			return nil
		})
	}
	return r, asking.Wait()
}

// restore goes on past an item that fails.
func (c *coordinator) restore(ctx context.Context, order api.DataOrder, caller http.RoundTripper, progress *watch.Value[rpc.Progress]) ([]api.DataStep, error) {
	done := []api.DataStep{}
	if items, _, err := c.look(ctx); err != nil || len(items) == 0 {
		return done, err
	}
	r, err := c.inspect(ctx)
	if err != nil {
		return nil, err
	}
	// The bucket need not answer if nothing is missing.
	if len(r.plan(order)) > 0 {
		if r.repositories, err = c.sources(ctx, r.nodes, order.FromFile, caller); err != nil {
			return nil, err
		}
	}
	for _, next := range r.plan(order) {
		if !order.DryRun && next.To != "" {
			if err := c.bringBack(ctx, next, noting(progress, fmt.Sprintf("restoring the %s on %s", next.What, next.To))); err != nil {
				next.Failed = err.Error()
			}
		}
		done = append(done, next.DataStep)
	}
	if order.DryRun {
		return done, nil
	}
	return done, c.releasePods(ctx)
}

// bringBack moves the volume before its data, so that a second try goes on on the same node. Its pods wait for the data there.
func (c *coordinator) bringBack(ctx context.Context, next step, report func(rpc.Progress)) error {
	as := next.item.subject
	if mirrored := mirror.Is(as.Folder); mirrored || next.From != "" && next.From != next.To {
		term, err := c.Leader.CurrentTerm()
		if err == nil {
			err = term.EditVolumes(ctx, func(pv *corev1.PersistentVolume) bool {
				if pv.Name == next.item.volume && mirrored {
					as.Folder = mirror.Refill(pv, next.To, term.Registry().Cluster.ClusterEpoch.Number)
					return true
				}
				return pv.Name == next.item.volume && kube.RebindVolume(pv, next.From, next.To)
			})
		}
		if err != nil {
			return err
		}
	}
	return c.load(ctx, next.To, next.copy, as, next.item.limit, report)
}

func (c *coordinator) load(ctx context.Context, node string, from chosen, as subject, limit int64, report func(rpc.Progress)) error {
	_, err := c.run(ctx, node, from.located, resticOrder{Action: load, Subject: as.forNode(), Snapshots: []string{from.snapshot.ID}, Limit: limit}, report)
	return err
}

// releasePods has controllers make again the pods whose volumes have left their machines. A StatefulSet would wait for that machine for good.
// The pods of a mirrored volume follow it by themselves.
func (c *coordinator) releasePods(ctx context.Context) error {
	items, _, err := c.look(ctx)
	if err != nil {
		return err
	}
	client, err := c.kubernetes()
	if err != nil {
		return err
	}
	pods, err := client.PodsByClaim(ctx)
	for _, it := range items {
		for _, pod := range pods[it.Claim.String()] {
			if it.Node != "" && !mirror.Is(it.Folder) && pod.Spec.NodeName != "" && pod.Spec.NodeName != it.Node && metav1.GetControllerOf(&pod) != nil && usesVolume(ctx, client, it) {
				err = errors.Join(err, client.AbandonPod(ctx, pod))
			}
		}
	}
	return err
}

// usesVolume is false of a retained volume, whose claim's name may have gone to another.
func usesVolume(ctx context.Context, client *kube.Client, it item) bool {
	claim, _ := client.Claim(ctx, it.Claim.Namespace, it.Claim.Name) // In doubt, the pod stays.
	return claim != nil && claim.Spec.VolumeName == it.volume
}

// fetch makes a new volume, so the claim's present one is untouched whatever happens.
func (c *coordinator) fetch(ctx context.Context, order api.FetchOrder, caller http.RoundTripper, progress *watch.Value[rpc.Progress]) (none api.Fetched, _ error) {
	r, err := c.inspect(ctx)
	if err != nil {
		return none, err
	}
	if r.repositories, err = c.sources(ctx, r.nodes, order.FromFile, caller); err != nil {
		return none, err
	}
	from, node, err := r.planFetch(order)
	if err != nil {
		return none, err
	}
	size, _ := resource.ParseQuantity(from.Claim.Size) // Without one, the claim's own is enforced later.
	name := "pvc-" + strings.ToLower(rand.Text())
	volume := api.Volume{
		Claim: order.Claim, Node: node, Folder: storage.FolderFor(name, from.Claim.Namespace, from.Claim.Name),
		State: api.VolumeOrphaned, Bytes: from.snapshot.Bytes, Limit: size.Value(), Disk: pool.DataPartition, Spec: from.Claim,
	}
	// A local volume's limit comes with its claim, which goes by what the data takes here: sparse files make that less than the copy's size.
	var limit int64
	// The claim stays of the kind that it is now.
	present := item{subject: from.subject}
	if i := slices.IndexFunc(r.items, func(it item) bool { return it.Claim.String() == order.Claim }); i >= 0 {
		present = r.items[i]
	}
	if mirror.Is(present.Folder) {
		limit = max(volume.Limit, present.limit)
		volume.Folder, volume.Limit = storage.MirrorFolderFor(name, from.Claim.Namespace, from.Claim.Name), limit
	}
	fetched := api.Fetched{Copy: from.describe(from.snapshot), Volume: volume}
	if order.DryRun {
		return fetched, nil
	}
	if err := c.load(ctx, node, from, subject{Folder: volume.Folder}, limit, noting(progress, fmt.Sprintf("restoring the %s on %s", from.subject, node))); err != nil {
		return none, err
	}
	volumes, err := c.volumesOn(ctx, r.node(node), volume.Folder)
	for _, made := range volumes {
		if made.Folder == volume.Folder {
			fetched.Volume.Bytes, fetched.Volume.Disk = made.Bytes, made.Disk
		}
	}
	return fetched, err
}
