package leader

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestANodeThatIsShutDownHoldsUpNoOtherAndIsOpenedWhenItIsBack(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		expectError(t, w.order(w.leader.Shutdown, wire.NodeOrder{Name: "d"}), "")
		w.expect(time.Minute, "drain:d down:d")
		expectError(t, w.order(w.leader.Reboot, wire.NodeOrder{Name: "b"}), "")
		w.expect(time.Hour, "drain:b down:b up:b uncordon:b")
		w.switchOn("d")
		w.expect(time.Minute, "uncordon:d")
	})
}

func TestTheClusterHaltsWorkersFirstAndOnlyOnce(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		if _, err := w.leader.Halt(t.Context(), rpc.Caller{}, struct{}{}); err != nil {
			t.Fatal(err)
		}
		w.expect(5*time.Second, "down:d")
		if got := slices.Sorted(strings.FieldsSeq(w.eventsAfter(7 * time.Second))); !slices.Equal(got, []string{"down:a", "down:b", "down:c"}) {
			t.Fatalf("got %q", got)
		}
		w.reelect()
		for _, name := range []string{"a", "b", "c", "d"} {
			w.switchOn(name)
		}
		w.expect(time.Minute, "")
		if registry, _ := w.Load(t.Context()); len(registry.Cluster.Queue) > 0 {
			t.Errorf("the queue has %+v", registry.Cluster.Queue)
		}
	})
}

func TestAPowerCutThatOvertakesAHaltEndsIt(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		if _, err := w.leader.Halt(t.Context(), rpc.Caller{}, struct{}{}); err != nil {
			t.Fatal(err)
		}
		w.expect(time.Second, "down:d")
		for _, name := range []string{"a", "b", "c"} {
			w.switchOff(name)
		}
		w.reelect()
		for _, name := range []string{"a", "b", "c"} {
			w.switchOn(name)
		}
		w.expect(time.Hour, "")
	})
}

func TestARenamedNodeTakesItsVolumeAlongThroughAnElection(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		codec := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
		volumeOn := func(node string) []byte {
			pv := corev1.PersistentVolume{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"},
				ObjectMeta: metav1.ObjectMeta{Name: "d", Annotations: map[string]string{"local.path.provisioner/selected-node": node, "note": "d"}},
			}
			pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Values: []string{"c", node}}, {Key: "zone", Values: []string{"d"}}},
			}}}}
			return []byte(runtime.EncodeOrDie(codec, &pv))
		}
		rename := func(to string) <-chan error { return w.order(w.leader.Rename, wire.NodeOrder{Name: "d", NewName: to}) }
		expectError(t, rename("b"), "is taken")
		expectError(t, rename("The Cellar"), "not a node's name")
		w.locked("", func() { w.volume = []byte("k8s:enc:") })
		expectError(t, rename("cellar"), "the volume is encrypted")

		w.locked("", func() { w.volume = volumeOn("d") })
		expectError(t, rename("cellar"), "")
		expectError(t, w.order(w.leader.Rename, wire.NodeOrder{Name: "cellar", NewName: "attic"}), "is not over")
		w.reelect()
		if got := slices.Sorted(strings.FieldsSeq(w.eventsAfter(2 * time.Minute))); !slices.Equal(got, []string{"down:d", "drain:d", "rebind", "uncordon:cellar", "up:d"}) {
			t.Errorf("got %q", got)
		}
		registry, _ := w.Load(t.Context())
		if record, _ := registry.Node("d"); record.Name != "cellar" || len(registry.Cluster.Queue) > 0 || !bytes.Equal(w.volume, volumeOn("cellar")) {
			t.Errorf("it is %+v, the queue has %+v, and the volume is %q", record, registry.Cluster.Queue, w.volume)
		}
	})
}

func TestAHaltWaitsForAMachineThatIsRebooting(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		expectError(t, w.order(w.leader.Reboot, wire.NodeOrder{Name: "d"}), "")
		if missed, err := w.leader.Halt(t.Context(), rpc.Caller{}, struct{}{}); err != nil || len(missed) > 0 {
			t.Fatal(missed, err)
		}
		if got := w.eventsAfter(5 * time.Second); !strings.HasPrefix(got, "drain:d down:d up:d") || strings.Count(got, "down:d") != 2 {
			t.Errorf("got %q", got)
		}
	})
}
