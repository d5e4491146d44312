package flanneld

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyOtherNodesThatHaveAnnouncedThemselvesAreEndsOfTheTunnel(t *testing.T) {
	node := func(name, address, data string, ranges ...string) *corev1.Node {
		n := &corev1.Node{Spec: corev1.NodeSpec{PodCIDRs: ranges}}
		n.Name, n.Annotations = name, map[string]string{annotationPrefix + "/public-ip": address, annotationPrefix + "/backend-data": data}
		return n
	}
	const device = `{"VNI":4096,"VtepMAC":"02:00:00:00:00:01"}`
	got := tunnelEnds([]*corev1.Node{
		node("self", "10.0.0.1", device, "10.244.0.0/24", "fd00::/64"),
		node("peer", "10.0.0.2", device, "10.244.1.0/24", "fd00:0:0:1::/64"),
		node("new", "", "", "10.244.2.0/24", "fd00:0:0:2::/64"),
		node("garbled", "x", device, "10.244.3.0/24", "fd00:0:0:3::/64"),
		node("rangeless", "10.0.0.5", device),
	}, "self")
	if len(got) != 1 || fmt.Sprint(got[0].pods, got[0].address, got[0].mac) != "fd00:0:0:1::/64 10.0.0.2 02:00:00:00:00:01" {
		t.Errorf("got %v", got)
	}
}
