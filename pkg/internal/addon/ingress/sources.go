package ingress

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/translate"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// snapshot is all that the leader follows.
type snapshot struct {
	translate.Objects
	// takingTraffic has the name of each Node that the balancer would use, and "" for each other.
	takingTraffic []string
}

// sources are some mirrors.
type sources struct {
	client  *kube.Client
	running sync.WaitGroup
	reads   []func(*snapshot) (listed bool, changed <-chan struct{})
}

// read fills in what they have, and reports whether that is everything.
func (s *sources) read(into *snapshot) (listed bool, changes []<-chan struct{}) {
	listed = true
	for _, read := range s.reads {
		whole, changed := read(into)
		listed, changes = listed && whole, append(changes, changed)
	}
	return listed, changes
}

func follow[Object, Kept any](ctx context.Context, s *sources, resource schema.GroupVersionResource, fields string, keep func(Object) Kept, field func(*snapshot) *[]Kept) {
	mirror := &kube.Mirror[Object, Kept]{Client: s.client, Resource: resource, FieldSelector: fields, Keep: keep, Into: new(watch.Value[[]Kept]), Optional: resource.Group == gatewayv1.GroupName}
	s.running.Go(func() { _ = mirror.Run(ctx) }) // It only ends with ctx.
	s.reads = append(s.reads, func(into *snapshot) (bool, <-chan struct{}) {
		all, changed := mirror.Into.Watch()
		*field(into) = all
		return all != nil, changed
	})
}

func trimmed[Object any, Pointer interface {
	*Object
	metav1.Object
}](object Object) Object {
	translate.Trim(Pointer(&object))
	return object
}

// followUsers has what tells whether the add-on is used, and what it has left.
func followUsers(ctx context.Context, client *kube.Client) *sources {
	s := &sources{client: client}
	follow(ctx, s, translate.IngressResource, "", translate.KeepOfIngress, func(o *snapshot) *[]translate.Ingress { return &o.Ingresses })
	follow(ctx, s, networkingv1.SchemeGroupVersion.WithResource("ingressclasses"), "", trimmed, func(o *snapshot) *[]networkingv1.IngressClass { return &o.IngressClasses })
	follow(ctx, s, translate.GatewayResource("gatewayclasses"), "", trimmed, func(o *snapshot) *[]gatewayv1.GatewayClass { return &o.GatewayClasses })
	follow(ctx, s, translate.GatewayResource("gateways"), "", trimmed, func(o *snapshot) *[]gatewayv1.Gateway { return &o.Gateways })
	return s
}

// followRest has what they refer to.
func followRest(ctx context.Context, client *kube.Client) *sources {
	s, core := &sources{client: client}, corev1.SchemeGroupVersion
	follow(ctx, s, translate.GatewayResource("httproutes"), "", trimmed, func(o *snapshot) *[]gatewayv1.HTTPRoute { return &o.Routes })
	grants := translate.GatewayResource("referencegrants")
	grants.Version = "v1beta1" // A user's own definition may lack v1.
	follow(ctx, s, grants, "", trimmed, func(o *snapshot) *[]gatewayv1.ReferenceGrant { return &o.Grants })
	follow(ctx, s, core.WithResource("services"), "", trimmed, func(o *snapshot) *[]corev1.Service { return &o.Services })
	follow(ctx, s, discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), "", trimmed, func(o *snapshot) *[]discoveryv1.EndpointSlice { return &o.Slices })
	follow(ctx, s, core.WithResource("secrets"), "type="+string(corev1.SecretTypeTLS), translate.KeepOfSecret, func(o *snapshot) *[]translate.Secret { return &o.Secrets })
	follow(ctx, s, core.WithResource("namespaces"), "", trimmed, func(o *snapshot) *[]metav1.PartialObjectMetadata { return &o.Namespaces })
	follow(ctx, s, core.WithResource("nodes"), "", keepOfNode, func(o *snapshot) *[]string { return &o.takingTraffic })
	return s
}

func keepOfNode(node corev1.Node) string {
	if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded || node.Spec.Unschedulable || kube.ReadyCondition(node).Status != corev1.ConditionTrue {
		return ""
	}
	return node.Name
}
