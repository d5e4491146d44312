package system

import (
	"net/netip"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestRightsComeFirstAndDNSHasItsAddress(t *testing.T) {
	objects, err := Objects(netip.MustParseAddr("172.29.0.10"))
	if err != nil {
		t.Fatal(err)
	}
	if got := objects[0].GetName(); got != "nodeinit:read-nodes" {
		t.Errorf("the first object is %s, but flannel waits for its rights", got)
	}
	address := ""
	for _, object := range objects {
		if object.GetAPIVersion() == "" || object.GetName() == "" {
			t.Errorf("incomplete object %v", object)
		}
		if object.GetKind() == "Service" {
			address, _, _ = unstructured.NestedString(object.Object, "spec", "clusterIP")
		}
	}
	if address != "172.29.0.10" {
		t.Errorf("the DNS Service is at %q", address)
	}
}
