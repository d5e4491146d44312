// Package translate turns Ingresses and the objects of the Gateway API into a table of routes, their statuses and their events. It does no I/O.
package translate

import (
	"crypto/tls"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

const (
	// Class is the name of our IngressClass and GatewayClass.
	Class = "nodeinit"
	// Controller is what they name. Any other class that does is served too.
	Controller = "nodeinit.internal/ingress"
)

// Objects are those of a cluster at one moment.
type Objects struct {
	IngressClasses []networkingv1.IngressClass
	Ingresses      []Ingress
	GatewayClasses []gatewayv1.GatewayClass
	Gateways       []gatewayv1.Gateway

	// The rest matter only while InUse.
	Routes     []gatewayv1.HTTPRoute
	Grants     []gatewayv1.ReferenceGrant
	Services   []corev1.Service
	Slices     []discoveryv1.EndpointSlice
	Secrets    []Secret
	Namespaces []metav1.PartialObjectMetadata
	// Held are the last result's Owners. By age alone, an edit to an old object could take a host that is in use.
	Held map[string]string
}

// InUse reports whether any Ingress or Gateway is ours to serve.
func (o Objects) InUse() bool {
	return slices.ContainsFunc(o.Ingresses, func(i Ingress) bool { served, _ := o.serves(i); return served }) ||
		slices.ContainsFunc(o.Gateways, func(g gatewayv1.Gateway) bool { return o.classOf(g) != nil })
}

// Ingress is one, with who has written its address.
type Ingress struct {
	networkingv1.Ingress
	OurStatus bool
}

// KeepOfIngress drops what only takes memory.
func KeepOfIngress(i networkingv1.Ingress) Ingress {
	ours := kube.WroteStatus(i.ObjectMeta)
	Trim(&i.ObjectMeta)
	return Ingress{i, ours}
}

// Trim drops the larger part of most objects.
func Trim(meta metav1.Object) {
	meta.SetManagedFields(nil)
	delete(meta.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
}

// Secret is one of the type kubernetes.io/tls.
type Secret struct {
	Namespace, Name string
	Pair            routes.KeyPair
	// Problem says why it cannot be used.
	Problem string
}

// KeepOfSecret checks it once.
func KeepOfSecret(s corev1.Secret) Secret {
	kept := Secret{Namespace: s.Namespace, Name: s.Name}
	chain, key := s.Data[corev1.TLSCertKey], s.Data[corev1.TLSPrivateKeyKey]
	if _, err := tls.X509KeyPair(chain, key); err != nil {
		kept.Problem = err.Error()
	} else {
		kept.Pair = routes.KeyPair{Chain: string(chain), Key: string(key)}
	}
	return kept
}

func keyOf(namespace, name string) string { return namespace + "/" + name }

func refTo(apiVersion, kind string, meta metav1.ObjectMeta) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID}
}
