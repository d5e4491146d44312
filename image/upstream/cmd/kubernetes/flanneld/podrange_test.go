package flanneld

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/flannel-io/flannel/pkg/subnet/kube"
)

// The real manager is used, since only the words of its error tell that the range is missing.
func TestALeaseIsAcquiredOnceTheNodeHasARange(t *testing.T) {
	var requests atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		podRange := ""
		if requests.Add(1) > 2 {
			podRange = "10.244.7.0/24"
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1", "annotations": {"a": "b"}}, "spec": {"podCIDR": %q}}`, podRange)
	}))
	defer api.Close()
	// With this backend flannel asks for the Node each time, and needs no watch.
	network := filepath.Join(t.TempDir(), "network.json")
	if err := os.WriteFile(network, []byte(`{"Network": "10.244.0.0/16", "Backend": {"Type": "alloc"}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("NODE_NAME", "n1")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	subnets, err := kube.NewSubnetManager(ctx, api.URL, "", annotationPrefix, network, false)
	if err != nil {
		t.Fatal(err)
	}
	acquired, err := rangeAwaiter{subnets}.AcquireLease(ctx, &lease.LeaseAttrs{BackendType: "alloc", BackendData: json.RawMessage("{}")})
	if err != nil || acquired.Subnet.String() != "10.244.7.0/24" {
		t.Fatalf("got %+v, %v", acquired, err)
	}
}
