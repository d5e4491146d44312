package translate

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
)

// backend takes a port's name or its number. It puts the endpoints into the table.
func (t *translation) backend(namespace, name, portName string, number int32) (routes.Backend, error) {
	key := keyOf(namespace, name)
	service := t.services[key]
	if service == nil {
		return routes.Backend{}, fmt.Errorf("there is no Service %s", key)
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return routes.Backend{}, fmt.Errorf("the Service %s is an ExternalName, which could lead to a node's own ports: use a Service without a selector, and an EndpointSlice", key)
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return cmp.Or(p.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP && (p.Port == number || portName != "" && p.Name == portName)
	})
	if i < 0 {
		return routes.Backend{}, fmt.Errorf("the Service %s has no TCP port %s", key, cmp.Or(portName, fmt.Sprint(number)))
	}
	port := service.Spec.Ports[i]
	b := routes.Backend{Endpoints: fmt.Sprint(key, ":", port.Port), Protocol: protocolOf(port), Weight: 1}
	if _, known := t.Table.Endpoints[b.Endpoints]; !known {
		t.Table.Endpoints[b.Endpoints] = endpointsOf(t.slices[key], port.Name)
	}
	return b, nil
}

func protocolOf(port corev1.ServicePort) routes.Protocol {
	switch said := ptr.Deref(port.AppProtocol, ""); {
	case said == "kubernetes.io/h2c", said == "grpc":
		return routes.H2C
	case said == "https", said == "HTTPS", said == "kubernetes.io/wss", said == "" && port.Name == "https":
		return routes.HTTPS
	}
	return routes.HTTP
}

// endpointsOf returns the ready ones, or else those that still serve as they end. It prefers IPv4, so that no pod counts twice.
func endpointsOf(all []*discoveryv1.EndpointSlice, portName string) []netip.AddrPort {
	var choices [4][]netip.AddrPort
	for _, slice := range all {
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == portName && p.Port != nil })
		for _, e := range slice.Endpoints {
			ready := ptr.Deref(e.Conditions.Ready, true)
			if i < 0 || len(e.Addresses) == 0 || !ptr.Deref(e.Conditions.Serving, ready) && !ready {
				continue
			}
			address, err := netip.ParseAddr(e.Addresses[0])
			if address = address.Unmap(); err != nil || !address.IsGlobalUnicast() || config.IsLinkLocalOrMetadata(address) {
				continue
			}
			choice := 0
			if !ready {
				choice = 2
			}
			if address.Is6() {
				choice++
			}
			choices[choice] = append(choices[choice], netip.AddrPortFrom(address, uint16(*slice.Ports[i].Port)))
		}
	}
	for _, found := range choices {
		if slices.SortFunc(found, netip.AddrPort.Compare); len(found) > 0 {
			return slices.Compact(found)
		}
	}
	return nil
}

var errNoSecret = errors.New("there is no Secret of the type kubernetes.io/tls by the name")

// certificate puts a Secret's into the table, and returns its key.
func (t *translation) certificate(namespace, name string) (string, error) {
	key := keyOf(namespace, name)
	secret, found := t.secrets[key]
	switch {
	case !found:
		return "", fmt.Errorf("%w %s", errNoSecret, key)
	case secret.Problem != "":
		return "", fmt.Errorf("the Secret %s cannot be used: %s", key, secret.Problem)
	}
	t.Table.Certificates[key] = secret.Pair
	return key, nil
}

// isGranted reports whether an object of the Gateway API may refer to one of the core group.
func (o Objects) isGranted(fromKind gatewayv1.Kind, from string, kind gatewayv1.Kind, namespace string, name gatewayv1.ObjectName) bool {
	source := gatewayv1.ReferenceGrantFrom{Group: gatewayv1.GroupName, Kind: fromKind, Namespace: gatewayv1.Namespace(from)}
	return from == namespace || slices.ContainsFunc(o.Grants, func(g gatewayv1.ReferenceGrant) bool {
		return g.Namespace == namespace && slices.Contains(g.Spec.From, source) && slices.ContainsFunc(g.Spec.To, func(to gatewayv1.ReferenceGrantTo) bool {
			return to.Group == "" && to.Kind == kind && ptr.Deref(to.Name, name) == name
		})
	})
}

// unescaped returns a path of an object in the form in which requests are matched.
func unescaped(path string) string {
	if plain, err := url.PathUnescape(path); err == nil {
		path = plain
	}
	return routes.CleanPath("/" + path)
}
