package leader

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Rename returns once the node is drained, has its new name and is told to reboot. Any leader moves its Node and its volumes.
func (l *Leader) Rename(ctx context.Context, _ rpc.Caller, order wire.NodeOrder) (none struct{}, _ error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return none, err
	}
	// A volume that could not follow must stop this before anything has changed.
	if err := t.rebindVolumes(ctx, "", ""); err != nil {
		return none, rpc.BadRequest("%s keeps its name, because its volumes could not follow: %v", order.Name, err)
	}
	return none, t.order(ctx, nodeop.Rename, order)
}

func checkRename(name string, record datastore.NodeRecord, r datastore.Registry) error {
	_, used := r.Named(name)
	switch {
	case len(validation.IsDNS1123Label(name)) > 0 || name == "localhost":
		return rpc.BadRequest("%q is not a node's name: use up to 63 lower-case letters, digits and inner hyphens", name)
	case slices.ContainsFunc(r.Cluster.Queue, func(op nodeop.Op) bool { return op.Node == record.ID && op.Renames() }):
		return rpc.BadRequest("the last rename of %s is not over; it ends when the node is Ready", record.Name)
	case used || r.Cluster.Queue.Reserves(name) || slices.ContainsFunc(r.Cluster.ExternalNodes, func(n cluster.ExternalNode) bool { return n.Name == name }):
		return rpc.BadRequest("the name %s is taken", name)
	}
	return nil
}

// giveNames adds to a change the names of the renames that are going down.
func giveNames(registry datastore.Registry, change datastore.Change) datastore.Change {
	for _, op := range registry.Cluster.Queue {
		if record, known := registry.Node(op.Node); known && op.Renames() && record.Name != op.NewName {
			// Whatever its card says now, the name that it had is merely old.
			record.Name, record.Hostname = op.NewName, cmp.Or(record.Hostname, op.OldName)
			change.Put = append(change.Put, record)
		}
	}
	return change
}

func (t *Term) finishRename(ctx context.Context, client NodeAPI, op nodeop.Op) error {
	if err := t.rebindVolumes(ctx, op.OldName, op.NewName); err != nil {
		return err
	}
	return client.CopyNode(ctx, op.OldName, op.NewName)
}

// EditVolumes works on etcd itself, and stores each PersistentVolume that edit says it has changed. The API lets no
// volume's node or source change, and deleting a volume to make it again would leave its claim lost if that were cut short.
func (t *Term) EditVolumes(ctx context.Context, edit func(*corev1.PersistentVolume) (changed bool)) error {
	return editStored(ctx, t.store, "persistentvolumes", "PersistentVolume", edit)
}

// EditClaims is EditVolumes for the claims of a namespace, whose class the API lets nobody change.
func (t *Term) EditClaims(ctx context.Context, namespace string, edit func(*corev1.PersistentVolumeClaim) (changed bool)) error {
	return editStored(ctx, t.store, "persistentvolumeclaims/"+namespace, "PersistentVolumeClaim", edit)
}

func editStored[T any, P interface {
	*T
	runtime.Object
}](ctx context.Context, store Store, folder, kind string, edit func(P) (changed bool)) error {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return err
	}
	codec := protobuf.NewSerializer(scheme, scheme)
	return store.Objects(ctx, folder, func(stored datastore.Object) (err error) {
		object := P(new(T))
		if err := runtime.DecodeInto(codec, stored.Value, object); err != nil {
			return fmt.Errorf("%s is encrypted, or stored in another form than Kubernetes' own", stored.Key)
		}
		if !edit(object) {
			return nil
		}
		object.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
		if stored.Value, err = runtime.Encode(codec, object); err != nil {
			return err
		}
		return store.Replace(ctx, stored)
	})
}

func (t *Term) rebindVolumes(ctx context.Context, from, to string) error {
	return t.EditVolumes(ctx, func(pv *corev1.PersistentVolume) bool { return from != to && kube.RebindVolume(pv, from, to) })
}
