package node

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
)

func TestEachRoleHasOnlyWhatItsProgramUses(t *testing.T) {
	for role, want := range map[string]string{
		// With `pods insecure`, CoreDNS does not watch pods. Every edge node holds its token.
		"coredns":        "endpointslices:list,watch namespaces:list,watch services:list,watch",
		"metrics-server": "nodes/metrics:get nodes:list,watch pods:list,watch subjectaccessreviews:create",
		// A node gets its own Node by the Node authorizer.
		"read-nodes":      "nodes:list,watch",
		"foreign-flannel": "nodes/status:patch nodes:get,list,watch",
	} {
		var typed rbacv1.ClusterRole
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(objectsByKey(t)["clusterrole.nodeinit_"+role].Object, &typed); err != nil {
			t.Fatal(err)
		}
		var rights []string
		for _, rule := range typed.Rules {
			for _, resource := range rule.Resources {
				rights = append(rights, resource+":"+strings.Join(rule.Verbs, ","))
			}
		}
		slices.Sort(rights)
		if got := strings.Join(rights, " "); got != want {
			t.Errorf("%s has %s, want %s", role, got, want)
		}
	}
}

func objectsWithout(t *testing.T, disabled ...string) managed.Objects {
	t.Helper()
	objects, err := addonObjects(component.AddonsConfig{Kubernetes: "v1.37.2", Settings: cluster.Settings{
		APINames: []string{"api"}, ServiceCIDR: []netip.Prefix{netip.MustParsePrefix("172.29.0.0/16")}, Disabled: disabled,
	}})
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

// objectsByKey are those of a cluster that kubeadm can join.
func objectsByKey(t *testing.T) map[string]*unstructured.Unstructured {
	t.Helper()
	all := map[string]*unstructured.Unstructured{}
	for _, object := range objectsWithout(t).Wanted {
		key := managed.Key(object)
		if all[key] != nil || object.GetAPIVersion() == "" || object.GetName() == "" {
			t.Errorf("%s is incomplete, or the key of two objects", key)
		}
		all[key] = object
	}
	return all
}

func TestRightsComeFirst(t *testing.T) {
	if got := objectsWithout(t).Wanted[0].GetName(); got != "nodeinit:read-nodes" {
		t.Errorf("the first object is %s, but flannel waits for its rights", got)
	}
}

func TestDNSHasItsAddressAndCanBeEdited(t *testing.T) {
	all := objectsByKey(t)
	if address, _, _ := unstructured.NestedString(all["service.kube-dns"].Object, "spec", "clusterIP"); address != "172.29.0.10" {
		t.Errorf("the DNS Service is at %q", address)
	}
	for key, want := range map[string]bool{"service.kube-dns": true, "configmap.coredns": true, "clusterrole.nodeinit_coredns": false} {
		if got := reflect.DeepEqual(all[key], managed.Editable(all[key])); got != want {
			t.Errorf("%s is editable: %t", key, got)
		}
	}
}

func TestADisabledPartsObjectsAreUnwanted(t *testing.T) {
	for part, name := range map[string]string{cluster.CoreDNS: "coredns", cluster.LocalPath: "local-path", cluster.Metrics: "v1beta1.metrics.k8s.io"} {
		all := objectsWithout(t, part)
		named := func(object *unstructured.Unstructured) bool { return object.GetName() == name }
		if slices.ContainsFunc(all.Wanted, named) || !slices.ContainsFunc(all.Unwanted, named) {
			t.Errorf("without %s, its %s is not unwanted", part, name)
		}
	}
}

// Every extension API server would list that kind too, and never get ready without the right to.
func TestNoAdmissionPolicyHasParameters(t *testing.T) {
	for key, object := range objectsByKey(t) {
		if kind, has, _ := unstructured.NestedMap(object.Object, "spec", "paramKind"); has {
			t.Errorf("%s takes %v", key, kind)
		}
	}
}
