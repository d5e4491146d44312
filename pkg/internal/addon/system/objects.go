// Package system keeps the objects that come with a cluster: DNS, the storage
// class, the metrics API, and the rights of the nodes' own components.
package system

import (
	_ "embed"
	"encoding/base64"
	"errors"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

var (
	//go:embed rights.yaml
	rights string
	//go:embed dns.yaml
	dns string
	//go:embed storage.yaml
	storageClass string
	//go:embed metrics.yaml
	metrics string
	//go:embed policies.yaml
	policyRights string
)

// Objects is what should exist, in order, and what should not.
type Objects struct{ Wanted, Unwanted []*unstructured.Unstructured }

func (o *Objects) add(objects []*unstructured.Unstructured, wanted bool) {
	if wanted {
		o.Wanted = append(o.Wanted, objects...)
	} else {
		o.Unwanted = append(o.Unwanted, objects...)
	}
}

// ObjectsFor puts the rights first: no node's network starts without them.
func ObjectsFor(dnsAddress netip.Addr, config kube.SystemConfig) (all Objects, err error) {
	values := struct {
		DNSAddress                                         netip.Addr
		Domain, KubeletClientUser, VacatedLabel, EdgeLabel string
		Provisioner, ProvisionerUser, VolumesDir           string
		MetricsService, MetricsServerUser, MetricsCA       string
	}{
		dnsAddress, cluster.Domain, kube.KubeletClientUser, kube.VacatedLabel, kube.EdgeLabel, storage.Provisioner, kube.ProvisionerUser, cluster.VolumesDir,
		kube.MetricsService, kube.MetricsServerUser, base64.StdEncoding.EncodeToString(config.MetricsCA),
	}
	for _, part := range []struct{ name, template string }{{"", rights}, {cluster.CoreDNS, dns}, {cluster.LocalPath, storageClass}, {cluster.Metrics, metrics}} {
		objects, failure := kube.Manifests(values, part.template)
		all.add(objects, !slices.Contains(config.Disabled, part.name))
		err = errors.Join(err, failure)
	}
	return all, err
}
