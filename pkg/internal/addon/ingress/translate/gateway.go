package translate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// GatewayAnnotation on a front's Service names its Gateway, which so keeps its address.
const GatewayAnnotation = "nodeinit.internal/gateway"

// GatewayResource returns one of the Gateway API.
func GatewayResource(name string) schema.GroupVersionResource {
	return schema.GroupVersion(gatewayv1.GroupVersion).WithResource(name)
}

// fault is why a condition is false. The zero value is none.
type fault struct{ reason, message string }

func faultOf[Reason ~string](reason Reason, format string, args ...any) fault {
	return fault{string(reason), fmt.Sprintf(format, args...)}
}

// The types of conditions, which all kinds share.
const accepted, programmed, resolvedRefs = "Accepted", "Programmed", "ResolvedRefs"

// condition keeps the time of one that has not changed.
func (t *translation) condition(former []metav1.Condition, generation int64, kind string, f fault) metav1.Condition {
	c := metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: cmp.Or(f.reason, kind), Message: f.message, ObservedGeneration: generation, LastTransitionTime: t.now}
	if f.reason != "" {
		c.Status = metav1.ConditionFalse
	}
	if before := meta.FindStatusCondition(former, c.Type); before != nil && before.Status == c.Status {
		c.LastTransitionTime = before.LastTransitionTime
	}
	return c
}

type gateway struct {
	*gatewayv1.Gateway
	refusal fault
	// front is negative if it has none.
	front     int
	listeners []*listener
}

type listener struct {
	gatewayv1.Listener
	host        string
	certificate string
	takesRoutes bool
	attached    int32
	// unresolved may leave it usable, and unusable does not.
	refusal, unresolved, unusable fault
}

func (l *listener) isSecure() bool { return l.Protocol == gatewayv1.HTTPSProtocolType }

func (o Objects) classOf(g gatewayv1.Gateway) *gatewayv1.GatewayClass {
	if i := slices.IndexFunc(o.GatewayClasses, func(c gatewayv1.GatewayClass) bool {
		return c.Name == string(g.Spec.GatewayClassName) && c.Spec.ControllerName == Controller
	}); i >= 0 {
		return &o.GatewayClasses[i]
	}
	return nil
}

var noParameters = faultOf(gatewayv1.GatewayReasonInvalidParameters, "nodeinit takes no parametersRef. Remove it.")

func (t *translation) addGateways() (all []*gateway) {
	for _, class := range t.GatewayClasses {
		if class.Spec.ControllerName == Controller {
			var refusal fault
			if class.Spec.ParametersRef != nil {
				refusal = noParameters
			}
			setStatus(t, GatewayResource("gatewayclasses"), class.ObjectMeta, class.Status, gatewayv1.GatewayClassStatus{
				Conditions: []metav1.Condition{t.condition(class.Status.Conditions, class.Generation, accepted, refusal)}, SupportedFeatures: features,
			})
		}
	}
	for i, object := range t.Gateways {
		if class := t.classOf(object); class != nil {
			all = append(all, t.readGateway(&t.Gateways[i], class))
		}
	}
	slices.SortStableFunc(all, func(a, b *gateway) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	t.chooseFronts(all)
	return all
}

// features are sorted, as the API demands.
var features = []gatewayv1.SupportedFeature{
	{Name: "Gateway"}, {Name: "HTTPRoute"}, {Name: "HTTPRouteBackendProtocolH2C"}, {Name: "HTTPRouteBackendProtocolWebSocket"}, {Name: "HTTPRouteHostRewrite"},
	{Name: "HTTPRouteMethodMatching"}, {Name: "HTTPRoutePathRedirect"}, {Name: "HTTPRoutePathRewrite"}, {Name: "HTTPRoutePortRedirect"}, {Name: "HTTPRouteQueryParamMatching"},
	{Name: "HTTPRouteResponseHeaderModification"}, {Name: "HTTPRouteSchemeRedirect"}, {Name: "ReferenceGrant"},
}

func (t *translation) readGateway(object *gatewayv1.Gateway, class *gatewayv1.GatewayClass) *gateway {
	g := &gateway{Gateway: object, front: -1}
	for _, l := range object.Spec.Listeners {
		g.listeners = append(g.listeners, t.readListener(object, l))
	}
	switch spec := object.Spec; {
	case class.Spec.ParametersRef != nil, spec.Infrastructure != nil && spec.Infrastructure.ParametersRef != nil:
		g.refusal = noParameters
	case len(spec.Addresses) > 0:
		g.refusal = faultOf(gatewayv1.GatewayReasonUnsupportedAddress, "Remove addresses, and set ingress.address in the seed.")
	case !slices.ContainsFunc(g.listeners, func(l *listener) bool { return l.refusal == fault{} }):
		g.refusal = faultOf(gatewayv1.GatewayReasonListenersNotValid, "No listener can be served. The status of each says why.")
	}
	return g
}

func (t *translation) readListener(g *gatewayv1.Gateway, spec gatewayv1.Listener) *listener {
	l := &listener{Listener: spec, host: string(ptr.Deref(spec.Hostname, "")), takesRoutes: true}
	switch port, known := map[gatewayv1.ProtocolType]gatewayv1.PortNumber{gatewayv1.HTTPProtocolType: 80, gatewayv1.HTTPSProtocolType: 443}[spec.Protocol]; {
	case !known:
		l.refusal, l.takesRoutes = faultOf(gatewayv1.ListenerReasonUnsupportedProtocol, "Use HTTP or HTTPS. For other protocols, use a LoadBalancer Service."), false
	case spec.Port != port:
		l.refusal = faultOf(gatewayv1.ListenerReasonPortUnavailable, "Use the port %d for %s.", port, spec.Protocol)
	case l.isSecure() && g.Spec.TLS != nil && g.Spec.TLS.Frontend != nil:
		l.refusal = faultOf(gatewayv1.ListenerReasonUnsupportedProtocol, "It stays closed, since nodeinit cannot check clients' certificates.")
	case l.isSecure() && spec.TLS != nil:
		for _, ref := range spec.TLS.CertificateRefs {
			key, f := t.listenerCertificate(g.Namespace, ref)
			l.certificate, l.unresolved = cmp.Or(l.certificate, key), cmp.Or(l.unresolved, f)
		}
	}
	if cause := cmp.Or(l.refusal, l.unresolved); cause.reason != "" {
		l.unusable = faultOf(gatewayv1.ListenerReasonInvalid, "%s", cause.message)
	}
	if allowed := spec.AllowedRoutes; allowed != nil && len(allowed.Kinds) > 0 {
		isOurs := func(k gatewayv1.RouteGroupKind) bool {
			return k.Kind == routeKind && ptr.Deref(k.Group, gatewayv1.GroupName) == gatewayv1.GroupName
		}
		if l.takesRoutes = l.takesRoutes && slices.ContainsFunc(allowed.Kinds, isOurs); slices.ContainsFunc(allowed.Kinds, func(k gatewayv1.RouteGroupKind) bool { return !isOurs(k) }) {
			l.unresolved = cmp.Or(l.unresolved, faultOf(gatewayv1.ListenerReasonInvalidRouteKinds, "Only HTTPRoute is served. It carries gRPC too."))
		}
	}
	return l
}

func (t *translation) listenerCertificate(from string, ref gatewayv1.SecretObjectReference) (string, fault) {
	namespace := string(ptr.Deref(ref.Namespace, gatewayv1.Namespace(from)))
	switch {
	case ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Secret") != "Secret":
		return "", faultOf(gatewayv1.ListenerReasonInvalidCertificateRef, "A certificate must be a Secret.")
	case !t.isGranted("Gateway", from, "Secret", namespace, ref.Name):
		return "", faultOf(gatewayv1.ListenerReasonRefNotPermitted, "No ReferenceGrant in %s lets this Gateway use the Secret %s.", namespace, ref.Name)
	}
	key, err := t.certificate(namespace, string(ref.Name))
	if err != nil {
		return "", faultOf(gatewayv1.ListenerReasonInvalidCertificateRef, "It is closed, since %v.", err)
	}
	return key, fault{}
}

// chooseFronts puts a Gateway beside the Ingresses, unless an older one there has a listener with the same port and host.
func (t *translation) chooseFronts(all []*gateway) {
	all = slices.DeleteFunc(slices.Clone(all), func(g *gateway) bool { return g.refusal != fault{} })
	for front := 1; front < routes.MaxFronts; front++ {
		if s := t.services[keyOf(cluster.IngressNamespace, ServiceOf(front))]; s != nil {
			if i := slices.IndexFunc(all, func(g *gateway) bool {
				return g.front < 0 && keyOf(g.Namespace, g.Name) == s.Annotations[GatewayAnnotation]
			}); i >= 0 {
				all[i].front, t.Fronts[front] = front, s.Annotations[GatewayAnnotation]
			}
		}
	}
	var shared []*listener
	isTaken := func(l *listener) bool {
		return l.refusal == fault{} && slices.ContainsFunc(shared, func(other *listener) bool { return other.Port == l.Port && other.host == l.host })
	}
	for _, g := range all {
		if g.front < 0 && !slices.ContainsFunc(g.listeners, isTaken) {
			g.front, shared = 0, append(shared, g.listeners...)
		}
		for front := 1; front < routes.MaxFronts && g.front < 0; front++ {
			if t.Fronts[front] == "" {
				g.front, t.Fronts[front] = front, keyOf(g.Namespace, g.Name)
			}
		}
		if g.front >= 0 {
			t.claimListeners(g)
		}
	}
}

// claimListeners keeps a Gateway's hosts for it, also while they have no route.
func (t *translation) claimListeners(g *gateway) {
	about := refTo(gatewayv1.GroupVersion.String(), "Gateway", g.ObjectMeta)
	t.use(g.front, about)
	for _, l := range g.listeners {
		switch {
		case l.host == "", l.host == "*.local":
		case strings.HasPrefix(l.host, "*"):
			t.fences = append(t.fences, fence{l.host, func(namespace string) bool { return namespace == g.Namespace || t.admits(g, l, namespace) }})
		default:
			t.claims = append(t.claims, &claim{about: about, created: g.CreationTimestamp, front: g.front, host: l.host, owner: g.Namespace, certificate: l.certificate})
		}
	}
}

func (t *translation) finishGateways(all []*gateway) {
	for _, g := range all {
		var status gatewayv1.GatewayStatus
		var idle fault
		switch {
		case g.refusal != fault{}:
			idle = faultOf(gatewayv1.GatewayReasonInvalid, "%s", g.refusal.message)
		case g.front < 0:
			idle = faultOf(gatewayv1.GatewayReasonNoResources, "It needs an address of its own, and %d Gateways have one already. Give its listeners hostnames.", routes.MaxFronts-1)
		case !t.Table.Fronts[g.front].Address.IsValid():
			idle = faultOf(gatewayv1.GatewayReasonAddressNotAssigned, "It waits for an address. If this lasts, an event says what to set.")
		default:
			status.Addresses = []gatewayv1.GatewayStatusAddress{{Type: new(gatewayv1.IPAddressType), Value: t.Table.Fronts[g.front].Address.String()}}
		}
		status.Conditions = []metav1.Condition{t.condition(g.Status.Conditions, g.Generation, accepted, g.refusal), t.condition(g.Status.Conditions, g.Generation, programmed, idle)}
		for _, l := range g.listeners {
			if (l.refusal != fault{} && g.refusal == fault{}) {
				status.Conditions[0].Reason, status.Conditions[0].Message = string(gatewayv1.GatewayReasonListenersNotValid), "Some listeners cannot be served. The status of each says why."
			}
			// A host that has no route yet should get its 404 without a warning.
			if l.certificate != "" && (l.unusable == fault{}) && g.front >= 0 {
				if site := t.site(g.front, l.host); site.Owner == "" {
					site.Certificate = cmp.Or(site.Certificate, l.certificate)
				}
			}
			status.Listeners = append(status.Listeners, t.listenerStatus(g, l, idle))
		}
		setStatus(t, GatewayResource("gateways"), g.ObjectMeta, g.Status, status)
	}
}

func (t *translation) listenerStatus(g *gateway, l *listener, idle fault) gatewayv1.ListenerStatus {
	var former []metav1.Condition
	if i := slices.IndexFunc(g.Status.Listeners, func(s gatewayv1.ListenerStatus) bool { return s.Name == l.Name }); i >= 0 {
		former = g.Status.Listeners[i].Conditions
	}
	if (idle != fault{}) {
		idle.reason = string(gatewayv1.ListenerReasonPending)
	}
	status := gatewayv1.ListenerStatus{Name: l.Name, AttachedRoutes: l.attached, SupportedKinds: []gatewayv1.RouteGroupKind{}, Conditions: []metav1.Condition{
		t.condition(former, g.Generation, accepted, l.refusal), t.condition(former, g.Generation, resolvedRefs, l.unresolved), t.condition(former, g.Generation, programmed, cmp.Or(l.unusable, idle)),
	}}
	if l.takesRoutes {
		status.SupportedKinds = []gatewayv1.RouteGroupKind{{Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: routeKind}}
	}
	return status
}
