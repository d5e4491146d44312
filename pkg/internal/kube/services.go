package kube

import (
	"context"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LoadBalancers returns the Services of that type, as they are now.
func (c *Client) LoadBalancers(ctx context.Context) ([]corev1.Service, error) {
	services, err := convert[corev1.ServiceList](c.core("services", "").List(ctx, metav1.ListOptions{FieldSelector: "spec.type=LoadBalancer"}))
	return services.Items, err
}

// SetServiceAddresses fails if the Service has changed since it was read.
func (c *Client) SetServiceAddresses(ctx context.Context, service corev1.Service, addresses []netip.Addr) error {
	var ingress []corev1.LoadBalancerIngress
	for _, address := range addresses {
		ingress = append(ingress, corev1.LoadBalancerIngress{IP: address.String()})
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"loadBalancer":{"ingress":%s}}}`, service.ResourceVersion, Encode(ingress))
	_, err := c.core("services", service.Namespace).Patch(ctx, service.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
	return err
}

// NodesServing returns the names of the nodes on which a Service has a ready endpoint.
func (c *Client) NodesServing(ctx context.Context, service corev1.Service) (nodes []string, _ error) {
	found, err := convert[discoveryv1.EndpointSliceList](c.api.Resource(discoveryv1.SchemeGroupVersion.WithResource("endpointslices")).Namespace(service.Namespace).
		List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name, ResourceVersion: fromCache}))
	for _, slice := range found.Items {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; endpoint.NodeName != nil && (ready == nil || *ready) {
				nodes = append(nodes, *endpoint.NodeName)
			}
		}
	}
	return nodes, err
}

// DeleteService deletes the Service as it was seen, and not a successor under its name.
func (c *Client) DeleteService(ctx context.Context, service corev1.Service) error {
	return ignoreNotFound(c.core("services", service.Namespace).Delete(ctx, service.Name, *metav1.NewPreconditionDeleteOptions(string(service.UID))))
}
