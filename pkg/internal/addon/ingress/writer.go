package ingress

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/translate"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

const (
	retryPause = 2 * time.Second
	// ownersNote is the ConfigMap that has each host's namespace, for the next leader.
	ownersNote, ownersKey = "nodeinit-ingress-hosts", "owners"
)

// writer brings Kubernetes up to what the controller has found, so that a thousand statuses hold up no route.
type writer struct {
	client *kube.Client
	fronts watch.Value[*fronts]
	news   watch.Value[news]
}

type news struct {
	statuses []kube.Status
	warnings []kube.Warning
	owners   map[string]string
}

func newsOf(result translate.Result) news {
	return news{result.Statuses, result.Warnings, result.Owners}
}

// fronts is what should become of their objects.
type fronts struct {
	// kept names the Services that stay. Any other with our label goes.
	kept []string
	due  []runtime.Object
	// vip is to become the address of holder.
	vip    netip.Addr
	holder *corev1.Service
	// present makes the loss or the arrival of a Service a change.
	present []string
}

func isFront(meta metav1.ObjectMeta) bool {
	_, has := meta.Labels[frontLabel]
	return has
}

func frontsOf(s snapshot, gateways map[int]string, settings cluster.Settings, chosen []candidate) *fronts {
	f, services := new(fronts), map[string]corev1.Service{}
	for _, service := range s.Services {
		if service.Namespace == cluster.IngressNamespace && isFront(service.ObjectMeta) {
			services[service.Name], f.present = service, append(f.present, string(service.UID))
		}
	}
	for _, front := range slices.Sorted(maps.Keys(gateways)) {
		wanted := serviceFor(front, gateways[front], settings)
		has, exists := services[wanted.Name]
		if exists && ptr.Deref(has.Spec.LoadBalancerClass, "") != ptr.Deref(wanted.Spec.LoadBalancerClass, "") {
			continue // A class cannot change, so it goes first.
		}
		f.kept = append(f.kept, wanted.Name)
		if !exists || has.Spec.LoadBalancerIP != wanted.Spec.LoadBalancerIP || !equality.Semantic.DeepDerivative(wanted.Annotations, has.Annotations) ||
			!slices.EqualFunc(wanted.Spec.Ports, has.Spec.Ports, func(a, b corev1.ServicePort) bool { return a.Port == b.Port && a.TargetPort == b.TargetPort }) {
			f.due = append(f.due, wanted)
		}
		if !exists {
			continue
		}
		if addresses := has.Status.LoadBalancer.Ingress; wanted.Spec.LoadBalancerClass != nil && (len(addresses) != 1 || addresses[0].IP != settings.VIP.String()) {
			f.vip, f.holder = settings.VIP, &has
		}
		slice := sliceFor(front, has, chosen)
		if !slices.ContainsFunc(s.Slices, func(found discoveryv1.EndpointSlice) bool {
			return found.Namespace == slice.Namespace && found.Name == slice.Name &&
				equality.Semantic.DeepEqual(found.Endpoints, slice.Endpoints) && equality.Semantic.DeepEqual(found.OwnerReferences, slice.OwnerReferences)
		}) {
			f.due = append(f.due, slice)
		}
	}
	return f
}

func (w *writer) keepFronts(ctx context.Context) {
	for {
		f, changed := w.fronts.Watch()
		pause := time.Hour
		if f != nil {
			if err := w.writeFronts(ctx, f); err != nil && ctx.Err() == nil {
				pause = retryPause
				slog.Info("the proxy's Services are not in step yet", "error", err)
			}
		}
		if !watch.Wait(ctx, pause, changed) {
			return
		}
	}
}

func (w *writer) writeFronts(ctx context.Context, f *fronts) error {
	services, err := w.client.LoadBalancers(ctx)
	for _, service := range services {
		if service.Namespace == cluster.IngressNamespace && isFront(service.ObjectMeta) && !slices.Contains(f.kept, service.Name) {
			err = errors.Join(err, w.client.DeleteService(ctx, service))
		}
	}
	for _, object := range f.due {
		err = errors.Join(err, w.client.ApplyTyped(ctx, object))
	}
	if f.holder != nil {
		err = errors.Join(err, w.client.SetServiceAddresses(ctx, *f.holder, []netip.Addr{f.vip}))
	}
	return err
}

// tell writes statuses and events. A status that has met a conflict comes again with the object's next version.
func (w *writer) tell(ctx context.Context, noted map[string]string) {
	var warner kube.Warner
	for {
		n, changed := w.news.Watch()
		pause, err := kube.WarningRefresh/2, warner.Warn(ctx, w.client, n.warnings)
		if n.owners != nil && !maps.Equal(n.owners, noted) {
			failed := w.client.SetSystemNotes(ctx, ownersNote, map[string]*string{ownersKey: new(string(kube.Encode(n.owners)))})
			if err = cmp.Or(err, failed); failed == nil {
				noted = n.owners
			}
		}
		for _, status := range n.statuses {
			if failed := w.client.SetStatus(ctx, status); !apierrors.IsConflict(failed) && !apierrors.IsNotFound(failed) {
				err = cmp.Or(err, failed)
			}
		}
		if err != nil && ctx.Err() == nil {
			pause = 5 * retryPause
			slog.Info("cannot write the status of an Ingress or a Gateway", "error", err)
		}
		if !watch.Wait(ctx, pause, changed) {
			return
		}
	}
}

func (w *writer) owners(ctx context.Context) (owners map[string]string, _ error) {
	notes, err := w.client.SystemNotes(ctx, ownersNote)
	_ = json.Unmarshal([]byte(notes[ownersKey]), &owners) // Without them, the oldest objects win.
	return owners, err
}
