package translate

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
)

// IngressResource is where their statuses go.
var IngressResource = networkingv1.SchemeGroupVersion.WithResource("ingresses")

// serves returns why not, where the user might expect it and nobody else seems to do it.
func (o Objects) serves(i Ingress) (served bool, whyNot string) {
	const remedy = " Set `ingressClassName: nodeinit` to have nodeinit serve it."
	class, addressed := cmp.Or(ptr.Deref(i.Spec.IngressClassName, ""), i.Annotations["kubernetes.io/ingress.class"]), len(i.Status.LoadBalancer.Ingress) > 0
	if class != "" {
		if n := slices.IndexFunc(o.IngressClasses, func(c networkingv1.IngressClass) bool { return c.Name == class }); n >= 0 {
			return o.IngressClasses[n].Spec.Controller == Controller, ""
		}
		if class == Class || addressed {
			return class == Class, ""
		}
		return false, "There is no IngressClass " + class + "." + remedy
	}
	others := slices.ContainsFunc(o.IngressClasses, func(c networkingv1.IngressClass) bool { return c.Spec.Controller != Controller })
	switch {
	case others && !addressed:
		return false, "It has no class, and the cluster has another controller." + remedy
	case !others && addressed && !i.OurStatus:
		return false, "It has no class, and another controller has given it an address." + remedy
	}
	return !others, ""
}

// ingress is one that is being translated.
type ingress struct {
	Ingress
	*translation
	about  corev1.ObjectReference
	policy policy
}

func (t *translation) addIngress(object Ingress) {
	i := ingress{Ingress: object, translation: t, about: refTo(networkingv1.SchemeGroupVersion.String(), "Ingress", object.ObjectMeta)}
	served, whyNot := t.serves(object)
	if whyNot != "" {
		t.warn(i.about, "NotServed", "%s", whyNot)
	}
	var status networkingv1.IngressStatus
	if served {
		if address := t.use(0, i.about).Address; address.IsValid() {
			status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{IP: address.String()}}
		}
		i.add()
	}
	if served || object.OurStatus {
		setStatus(t, IngressResource, object.ObjectMeta, object.Status, status)
	}
}

func (i *ingress) add() {
	if i.policy = policyOf(i.Annotations); len(i.policy.closing) > 0 {
		i.warn(i.about, "RouteClosed", "It answers 403, since nodeinit cannot enforce %s. Protect the application otherwise, and remove that.", strings.Join(i.policy.closing, ", "))
	}
	if len(i.policy.ignored) > 0 {
		i.warn(i.about, "AnnotationIgnored", "nodeinit does not act on %s. An HTTPRoute can rewrite, redirect and set headers.", strings.Join(i.policy.ignored, ", "))
	}
	rules := i.Spec.Rules
	if len(rules) == 0 {
		rules = []networkingv1.IngressRule{{}}
	}
	for _, rule := range rules {
		c := &claim{about: i.about, created: i.CreationTimestamp, host: rule.Host, oneLabel: true, awaited: i.policy.certManager}
		if c.host != "" && c.host != "*.local" { // That would be every name on the LAN.
			c.owner = i.Namespace
		}
		listed := i.addCertificate(c)
		add := func(rank int, path string, exact bool, backend *networkingv1.IngressBackend) {
			r := routes.Rule{Owner: i.Namespace, Match: routes.Match{Plain: true, Secure: true, OneLabel: true, Path: unescaped(path), Exact: exact}, Action: i.action(backend, listed)}
			if !exact {
				r.Path = strings.TrimSuffix(r.Path, "/")
			}
			c.rules = append(c.rules, ranked{r, rank, i.about})
		}
		if i.policy.closesHost {
			add(first, "/", false, nil)
		}
		for _, p := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			kind := ptr.Deref(p.PathType, networkingv1.PathTypePrefix)
			if strings.ContainsAny(p.Path, `*?()[]|^$\+{`) && (kind == networkingv1.PathTypeImplementationSpecific || i.policy.patterns) {
				i.warn(i.about, "PathIsLiteral", "The path %q is taken letter by letter, and not as a pattern. Write a prefix.", p.Path)
				if i.policy.restricts() {
					add(first, "/", false, nil) // Else a wider rule would serve what this one was to guard.
				}
			}
			add(0, p.Path, kind == networkingv1.PathTypeExact, &p.Backend)
		}
		if i.Spec.DefaultBackend != nil {
			add(last, "/", false, i.Spec.DefaultBackend)
		}
		i.claims = append(i.claims, c)
	}
}

// addCertificate reports whether the host is listed under tls.
func (i *ingress) addCertificate(c *claim) (listed bool) {
	covers := func(pattern string) bool {
		_, parent, _ := strings.Cut(c.host, ".")
		return pattern == c.host || pattern == "*."+parent
	}
	for _, entry := range i.Spec.TLS {
		if len(entry.Hosts) > 0 && !slices.ContainsFunc(entry.Hosts, covers) {
			continue
		}
		if listed = true; entry.SecretName == "" || c.certificate != "" {
			continue
		}
		var err error
		if c.certificate, err = i.certificate(i.Namespace, entry.SecretName); err != nil && (!c.awaited || !errors.Is(err, errNoSecret)) {
			i.warn(i.about, "BadSecret", "It is served with another certificate, since %v.", err)
		}
	}
	return listed
}

// action takes nil for a route that is closed.
func (i *ingress) action(backend *networkingv1.IngressBackend, listed bool) routes.Action {
	if backend == nil || len(i.policy.closing) > 0 {
		return routes.Action{Status: http.StatusForbidden}
	}
	a := routes.Action{Allow: i.policy.allow, Deny: i.policy.deny, ToHTTPS: ptr.Deref(i.policy.toHTTPS, listed)}
	b, err := routes.Backend{}, errors.New("its backend is no Service")
	if s := backend.Service; s != nil {
		b, err = i.backend(i.Namespace, s.Name, s.Port.Name, s.Port.Number)
	}
	if err != nil {
		i.warn(i.about, "BadBackend", "A path answers 503, since %v.", err)
		a.Status = http.StatusServiceUnavailable
		return a
	}
	b.Protocol = ptr.Deref(i.policy.protocol, b.Protocol)
	a.Backends = []routes.Backend{b}
	return a
}
