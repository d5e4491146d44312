package applications

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
)

type objects struct {
	deployments  []appsv1.Deployment
	statefulSets []appsv1.StatefulSet
	daemonSets   []appsv1.DaemonSet
	services     []corev1.Service
	ingresses    []networkingv1.Ingress
	routes       []gatewayv1.HTTPRoute
}

type workload struct {
	api.Application
	selector *metav1.LabelSelector
	labels   labels.Set
}

// workloads gives each the links of the Services that select its pods. A Service with links and no workload stands for itself.
func (o objects) workloads() (all []workload) {
	add := func(kind string, meta metav1.ObjectMeta, selector *metav1.LabelSelector, pod corev1.PodTemplateSpec, ready, wanted int32) {
		w := workload{api.Application{Namespace: meta.Namespace, Name: meta.Name, Kind: kind, Ready: int(ready), Wanted: int(wanted)}, selector, pod.Labels}
		for _, container := range pod.Spec.Containers {
			w.Images = append(w.Images, container.Image)
		}
		all = append(all, w)
	}
	for _, d := range o.deployments {
		add("Deployment", d.ObjectMeta, d.Spec.Selector, d.Spec.Template, d.Status.ReadyReplicas, ptr.Deref(d.Spec.Replicas, 1))
	}
	for _, s := range o.statefulSets {
		add("StatefulSet", s.ObjectMeta, s.Spec.Selector, s.Spec.Template, s.Status.ReadyReplicas, ptr.Deref(s.Spec.Replicas, 1))
	}
	for _, d := range o.daemonSets {
		add("DaemonSet", d.ObjectMeta, d.Spec.Selector, d.Spec.Template, d.Status.NumberReady, d.Status.DesiredNumberScheduled)
	}
	named := o.linksByService()
	for _, service := range o.services {
		links, selects := append(named[service.Namespace+"/"+service.Name], addressesOf(service)...), false
		if len(links) == 0 {
			continue
		}
		for i, w := range all {
			if w.Namespace == service.Namespace && len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(w.labels) {
				all[i].Links, selects = append(w.Links, links...), true
			}
		}
		if !selects {
			all = append(all, workload{Application: api.Application{Namespace: service.Namespace, Name: service.Name, Kind: "Service", Links: links}})
		}
	}
	for i, w := range all {
		all[i].Links = slices.Compact(slices.Sorted(slices.Values(w.Links)))
	}
	slices.SortFunc(all, func(a, b workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// linksByService has the URLs of Ingresses and HTTPRoutes, by NAMESPACE/NAME.
func (o objects) linksByService() map[string][]string {
	links := map[string][]string{}
	add := func(namespace, service, host, path string, secure bool) {
		if host != "" && !strings.HasPrefix(host, "*") {
			link := url.URL{Scheme: map[bool]string{true: "https", false: "http"}[secure], Host: host, Path: strings.TrimSuffix(path, "/")}
			links[namespace+"/"+service] = append(links[namespace+"/"+service], link.String())
		}
	}
	for _, ingress := range o.ingresses {
		var address string
		if given := ingress.Status.LoadBalancer.Ingress; len(given) > 0 {
			address = cmp.Or(given[0].Hostname, given[0].IP)
		}
		if backend := ingress.Spec.DefaultBackend; backend != nil && backend.Service != nil {
			add(ingress.Namespace, backend.Service.Name, address, "", false)
		}
		for _, rule := range ingress.Spec.Rules {
			secure := slices.ContainsFunc(ingress.Spec.TLS, func(t networkingv1.IngressTLS) bool { return slices.Contains(t.Hosts, rule.Host) })
			for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
				if path.Backend.Service != nil {
					add(ingress.Namespace, path.Backend.Service.Name, cmp.Or(rule.Host, address), path.Path, secure)
				}
			}
		}
	}
	for _, route := range o.routes {
		for _, rule := range route.Spec.Rules {
			var path string
			if len(rule.Matches) > 0 && rule.Matches[0].Path != nil {
				path = ptr.Deref(rule.Matches[0].Path.Value, "")
			}
			for _, backend := range rule.BackendRefs {
				for _, host := range route.Spec.Hostnames {
					add(string(ptr.Deref(backend.Namespace, gatewayv1.Namespace(route.Namespace))), string(backend.Name), string(host), path, false)
				}
			}
		}
	}
	return links
}

// addressesOf makes a URL of a LoadBalancer's port only where that is known to speak HTTP.
func addressesOf(service corev1.Service) (all []string) {
	for _, given := range service.Status.LoadBalancer.Ingress {
		for _, port := range service.Spec.Ports {
			address := net.JoinHostPort(cmp.Or(given.IP, given.Hostname), strconv.Itoa(int(port.Port)))
			switch protocol := cmp.Or(ptr.Deref(port.AppProtocol, ""), port.Name); {
			case port.Protocol == corev1.ProtocolUDP:
				address += "/udp"
			case port.Port == 443 || protocol == "https":
				address = "https://" + strings.TrimSuffix(address, ":443")
			case port.Port == 80 || port.Port == 8080 || protocol == "http" || protocol == "web":
				address = "http://" + strings.TrimSuffix(address, ":80")
			}
			all = append(all, address)
		}
	}
	return all
}

// troubleOf says why the first pod that is not ready is not.
func troubleOf(pods []corev1.Pod) string {
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if waiting := container.State.Waiting; waiting != nil {
				return trouble(pod, waiting.Reason, waiting.Message)
			}
		}
		for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReady} {
			if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind && c.Status != corev1.ConditionTrue }); i >= 0 {
				return trouble(pod, cmp.Or(pod.Status.Conditions[i].Reason, "not ready"), pod.Status.Conditions[i].Message)
			}
		}
	}
	return ""
}

func trouble(pod corev1.Pod, reason, message string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %.300s", pod.Name, reason, message), ": ")
}
