package translate

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
)

// readRules closes a rule that it cannot carry out in full, since a filter may be what guards it.
// If that rule has a pattern too, it closes all that the pattern could match.
func (t *translation) readRules(r *route) {
	for _, spec := range r.Spec.Rules {
		action, err := actionOf(spec)
		for _, ref := range spec.BackendRefs {
			b, f := t.routeBackend(r.Namespace, ref.BackendObjectReference)
			b.Weight, r.unresolved = ptr.Deref(ref.Weight, 1), cmp.Or(r.unresolved, f)
			action.Backends = append(action.Backends, b)
		}
		if err != nil {
			action, r.unsupported = routes.Action{Status: http.StatusInternalServerError}, faultOf(gatewayv1.RouteReasonUnsupportedValue, "A rule answers 500, since %v.", err)
		}
		if spec.Timeouts != nil || spec.Retry != nil || spec.SessionPersistence != nil {
			t.warn(refTo(gatewayv1.GroupVersion.String(), routeKind, r.ObjectMeta), "FieldIgnored", "nodeinit does not act on timeouts, retry and sessionPersistence.")
		}
		matches := spec.Matches
		if len(matches) == 0 {
			matches = []gatewayv1.HTTPRouteMatch{{}}
		}
		for _, m := range matches {
			match, literal := matchOf(m)
			switch rule := (routes.Rule{Match: match, Action: action}); {
			case literal:
				r.rules = append(r.rules, ranked{Rule: rule})
			case err != nil:
				r.rules = append(r.rules, ranked{Rule: routes.Rule{Action: action}, rank: first})
			default:
				r.unsupported = faultOf(gatewayv1.RouteReasonUnsupportedValue, "A match is left out, since nodeinit has no RegularExpression.")
			}
		}
	}
}

func (t *translation) routeBackend(from string, ref gatewayv1.BackendObjectReference) (routes.Backend, fault) {
	namespace := string(ptr.Deref(ref.Namespace, gatewayv1.Namespace(from)))
	switch {
	case ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Service") != "Service":
		return routes.Backend{}, faultOf(gatewayv1.RouteReasonInvalidKind, "A backend must be a Service.")
	case !t.isGranted(routeKind, from, "Service", namespace, ref.Name):
		return routes.Backend{}, faultOf(gatewayv1.RouteReasonRefNotPermitted, "No ReferenceGrant in %s lets this route use the Service %s.", namespace, ref.Name)
	}
	b, err := t.backend(namespace, string(ref.Name), "", ptr.Deref(ref.Port, 0))
	if err != nil {
		return b, faultOf(gatewayv1.RouteReasonBackendNotFound, "A backend answers 500, since %v.", err)
	}
	return b, fault{}
}

func matchOf(m gatewayv1.HTTPRouteMatch) (match routes.Match, literal bool) {
	path := ptr.Deref(m.Path, gatewayv1.HTTPPathMatch{})
	kind := ptr.Deref(path.Type, gatewayv1.PathMatchPathPrefix)
	match = routes.Match{Path: unescaped(ptr.Deref(path.Value, "/")), Exact: kind == gatewayv1.PathMatchExact, Method: string(ptr.Deref(m.Method, ""))}
	if literal = kind != gatewayv1.PathMatchRegularExpression; !match.Exact {
		match.Path = strings.TrimSuffix(match.Path, "/")
	}
	for _, h := range m.Headers {
		literal = literal && ptr.Deref(h.Type, gatewayv1.HeaderMatchExact) == gatewayv1.HeaderMatchExact
		// Of those with one name, only the first counts.
		if name := http.CanonicalHeaderKey(string(h.Name)); !slices.ContainsFunc(match.Headers, func(p routes.Pair) bool { return p.Name == name }) {
			match.Headers = append(match.Headers, routes.Pair{Name: name, Value: h.Value})
		}
	}
	for _, q := range m.QueryParams {
		literal = literal && ptr.Deref(q.Type, gatewayv1.QueryParamMatchExact) == gatewayv1.QueryParamMatchExact
		match.Query = append(match.Query, routes.Pair{Name: string(q.Name), Value: q.Value})
	}
	return match, literal
}

func actionOf(spec gatewayv1.HTTPRouteRule) (a routes.Action, failure error) {
	if slices.ContainsFunc(spec.BackendRefs, func(ref gatewayv1.HTTPBackendRef) bool { return len(ref.Filters) > 0 }) {
		return a, errors.New("nodeinit has no filters on a backend")
	}
	for _, f := range spec.Filters {
		var err error
		switch {
		case f.RequestHeaderModifier != nil:
			a.Request, err = changesOf(*f.RequestHeaderModifier)
		case f.ResponseHeaderModifier != nil:
			a.Response, err = changesOf(*f.ResponseHeaderModifier)
		case f.URLRewrite != nil:
			a.Rewrite = new(rewriteOf(f.URLRewrite.Hostname, f.URLRewrite.Path))
		case f.RequestRedirect != nil:
			d := f.RequestRedirect
			a.Redirect = &routes.Redirect{Rewrite: rewriteOf(d.Hostname, d.Path), Scheme: ptr.Deref(d.Scheme, ""), Port: ptr.Deref(d.Port, 0), Status: ptr.Deref(d.StatusCode, http.StatusFound)}
		default:
			err = fmt.Errorf("nodeinit has no filter %s", f.Type)
		}
		failure = cmp.Or(failure, err)
	}
	return a, failure
}

func rewriteOf(host *gatewayv1.PreciseHostname, path *gatewayv1.HTTPPathModifier) routes.Rewrite {
	rewrite := routes.Rewrite{Host: string(ptr.Deref(host, ""))}
	if path != nil && path.ReplaceFullPath != nil {
		rewrite.Path = new(unescaped(*path.ReplaceFullPath))
	} else if path != nil && path.ReplacePrefixMatch != nil {
		rewrite.Prefix = new(unescaped(*path.ReplacePrefixMatch))
	}
	return rewrite
}

func changesOf(filter gatewayv1.HTTPHeaderFilter) (_ *routes.Changes, failure error) {
	pairs := func(headers []gatewayv1.HTTPHeader) (all []routes.Pair) {
		for _, h := range headers {
			if all = append(all, routes.Pair{Name: string(h.Name), Value: h.Value}); !httpguts.ValidHeaderFieldValue(h.Value) {
				failure = fmt.Errorf("the value of the header %s has a control character", h.Name)
			}
		}
		return all
	}
	changes := &routes.Changes{Set: pairs(filter.Set), Add: pairs(filter.Add), Remove: filter.Remove}
	return changes, failure
}
