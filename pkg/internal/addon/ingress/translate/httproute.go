package translate

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
)

const routeKind = "HTTPRoute"

// route is an HTTPRoute that is being translated.
type route struct {
	*gatewayv1.HTTPRoute
	rules                   []ranked
	unsupported, unresolved fault
	parents                 []parent
}

// parent is a Gateway of ours that a route names.
type parent struct {
	ref     gatewayv1.ParentReference
	refusal fault
	claims  []*claim
}

func (t *translation) addRoutes(gateways []*gateway) (all []*route) {
	for i := range t.Routes {
		r, counted := &route{HTTPRoute: &t.Routes[i]}, map[*listener]bool{}
		for _, ref := range r.Spec.ParentRefs {
			n := slices.IndexFunc(gateways, func(g *gateway) bool {
				return ptr.Deref(ref.Group, gatewayv1.GroupName) == gatewayv1.GroupName && ptr.Deref(ref.Kind, "Gateway") == "Gateway" &&
					string(ref.Name) == g.Name && string(ptr.Deref(ref.Namespace, gatewayv1.Namespace(r.Namespace))) == g.Namespace
			})
			if n < 0 {
				continue
			}
			if len(r.parents) == 0 {
				t.readRules(r)
			}
			r.parents = append(r.parents, t.attach(r, gateways[n], ref, counted))
		}
		for l := range counted {
			l.attached++
		}
		all = append(all, r)
	}
	return all
}

func (t *translation) attach(r *route, g *gateway, ref gatewayv1.ParentReference, counted map[*listener]bool) parent {
	named := slices.DeleteFunc(slices.Clone(g.listeners), func(l *listener) bool {
		return ptr.Deref(ref.SectionName, l.Name) != l.Name || ptr.Deref(ref.Port, l.Port) != l.Port
	})
	if len(named) == 0 {
		return parent{ref: ref, refusal: faultOf(gatewayv1.RouteReasonNoMatchingParent, "The Gateway has no listener with that sectionName and port.")}
	}
	open := slices.DeleteFunc(named, func(l *listener) bool { return !l.takesRoutes || !t.admits(g, l, r.Namespace) })
	if len(open) == 0 {
		return parent{ref: ref, refusal: faultOf(gatewayv1.RouteReasonNotAllowedByListeners, "No listener's allowedRoutes take an HTTPRoute of this namespace.")}
	}
	p := parent{ref: ref, refusal: faultOf(gatewayv1.RouteReasonNoMatchingListenerHostname, "None of its hostnames is within a listener's.")}
	for _, l := range open {
		for _, host := range hostsOf(r.Spec.Hostnames, l.host) {
			if p.refusal, counted[l] = (fault{}), true; g.front >= 0 && (l.unusable == fault{}) {
				p.claims = append(p.claims, r.claim(g, l, host))
			}
		}
	}
	if (g.refusal != fault{}) {
		p.refusal = faultOf(gatewayv1.RouteReasonNoMatchingParent, "The Gateway is not accepted.")
	}
	t.claims = append(t.claims, p.claims...)
	return p
}

func (r *route) claim(g *gateway, l *listener, host string) *claim {
	c := &claim{about: refTo(gatewayv1.GroupVersion.String(), routeKind, r.ObjectMeta), created: r.CreationTimestamp, front: g.front, host: host, certificate: l.certificate}
	owner, isForAll := r.Namespace, func(rule ranked) bool { return r.Namespace == g.Namespace && !l.isSecure() && onlyUpgrades(rule.Rule) }
	switch {
	case host == l.host && host != "" && !strings.HasPrefix(host, "*"):
		// The Gateway has named the host, and says itself who may share it.
		owner, c.owner = g.Namespace, g.Namespace
	case len(r.Spec.Hostnames) > 0 && host != "*.local" && (len(r.rules) == 0 || slices.ContainsFunc(r.rules, func(rule ranked) bool { return !isForAll(rule) })):
		c.owner = owner
	}
	for _, rule := range r.rules {
		if rule.Secure, rule.Plain = l.isSecure(), !l.isSecure(); !isForAll(rule) {
			rule.Owner = owner
		}
		rule.about = c.about
		c.rules = append(c.rules, rule)
	}
	return c
}

// onlyUpgrades is true of a redirect to the same URL by HTTPS, which a Gateway's owner often has for all of its hosts.
func onlyUpgrades(rule routes.Rule) bool {
	d := rule.Redirect
	return d != nil && d.Scheme == "https" && d.Rewrite == routes.Rewrite{} && cmp.Or(d.Port, 443) == 443 && rule.Response == nil && rule.Status == 0
}

func (o Objects) admits(g *gateway, l *listener, namespace string) bool {
	from := ptr.Deref(ptr.Deref(l.AllowedRoutes, gatewayv1.AllowedRoutes{}).Namespaces, gatewayv1.RouteNamespaces{})
	switch ptr.Deref(from.From, gatewayv1.NamespacesFromSame) {
	case gatewayv1.NamespacesFromAll:
		return true
	case gatewayv1.NamespacesFromSame:
		return namespace == g.Namespace
	case gatewayv1.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(from.Selector)
		return err == nil && slices.ContainsFunc(o.Namespaces, func(n metav1.PartialObjectMetadata) bool {
			return n.Name == namespace && selector.Matches(labels.Set(n.Labels))
		})
	default:
		return false
	}
}

// hostsOf returns what a route's hostnames and a listener's have in common.
func hostsOf(wanted []gatewayv1.Hostname, listens string) (hosts []string) {
	if len(wanted) == 0 {
		return []string{listens}
	}
	within := func(host, pattern string) bool {
		return slices.Contains(slices.Collect(routes.Patterns(host)), pattern)
	}
	for _, host := range wanted {
		if within(string(host), listens) {
			hosts = append(hosts, string(host))
		} else if within(listens, string(host)) {
			hosts = append(hosts, listens)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// finishRoutes leaves the entries of other controllers as they are.
func (t *translation) finishRoutes(all []*route) {
	for _, r := range all {
		var status gatewayv1.HTTPRouteStatus
		status.Parents = []gatewayv1.RouteParentStatus{}
		for _, former := range r.Status.Parents {
			i := slices.IndexFunc(r.parents, func(p parent) bool { return equality.Semantic.DeepEqual(p.ref, former.ParentRef) })
			if former.ControllerName != Controller {
				status.Parents = append(status.Parents, former)
			} else if i >= 0 {
				status.Parents = append(status.Parents, t.parentStatus(r, r.parents[i], former.Conditions))
				r.parents = slices.Delete(r.parents, i, i+1)
			}
		}
		for _, p := range r.parents {
			status.Parents = append(status.Parents, t.parentStatus(r, p, nil))
		}
		setStatus(t, GatewayResource("httproutes"), r.ObjectMeta, r.Status, status)
	}
}

func (t *translation) parentStatus(r *route, p parent, former []metav1.Condition) gatewayv1.RouteParentStatus {
	if len(p.claims) > 0 && !slices.ContainsFunc(p.claims, func(c *claim) bool { return c.refusal == "" }) {
		p.refusal = faultOf("HostTaken", "%s", p.claims[0].refusal)
	}
	partly := r.unsupported != fault{} && slices.ContainsFunc(r.rules, func(rule ranked) bool { return rule.Status == 0 })
	if !partly {
		p.refusal = cmp.Or(p.refusal, r.unsupported)
	}
	conditions := []metav1.Condition{t.condition(former, r.Generation, accepted, p.refusal), t.condition(former, r.Generation, resolvedRefs, r.unresolved)}
	if (partly && p.refusal == fault{}) {
		c := t.condition(former, r.Generation, string(gatewayv1.RouteConditionPartiallyInvalid), fault{})
		c.Reason, c.Message = r.unsupported.reason, "Dropped Rule: "+r.unsupported.message
		conditions = append(conditions, c)
	}
	return gatewayv1.RouteParentStatus{ParentRef: p.ref, ControllerName: Controller, Conditions: conditions}
}
