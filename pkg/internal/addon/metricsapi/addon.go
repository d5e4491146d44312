package metricsapi

import (
	_ "embed"
	"encoding/base64"
	"fmt"
	"net/netip"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/role/controlplane"
)

const serverUnit units.Name = "metrics-server"

const (
	serverUser  = "nodeinit:metrics-server"
	serviceName = "nodeinit-metrics"
)

//go:embed objects.yaml
var objectsTemplate string

// Addon declares it.
var Addon = addon.Addon{Objects: addObjects, OnControlPlane: onControlPlane, ControlPlaneUnits: []units.Name{serverUnit}}

func addObjects(objects *managed.Objects, config component.AddonsConfig) error {
	return managed.Add(objects, config.Settings.Has(cluster.Metrics),
		struct{ MetricsService, MetricsServerUser, MetricsCA string }{serviceName, serverUser, base64.StdEncoding.EncodeToString(config.FrontProxyCA)}, objectsTemplate)
}

func onControlPlane(plane *addon.ControlPlane) addon.Parts {
	front := &Front{Units: plane.Units, Health: plane.Board.Reporter()}
	unit := &addon.LeaderUnit[frontConfig]{Name: serverUnit, Configure: configure, Duty: front.serve, Units: plane.Units, Health: front.Health}
	return addon.Parts{Runners: []addon.Runner{unit}, Voter: controlplane.Hooks{Leading: unit.Follow}}
}

// frontConfig is for standing between the API servers and metrics-server.
type frontConfig struct {
	address            netip.Addr
	server             units.Spec
	serving, client    pki.KeyPair
	clientCA, serverCA []byte
}

func configure(plane component.ControlPlane) (_ frontConfig, wanted bool) {
	if !plane.Settings.Has(cluster.Metrics) {
		return frontConfig{}, false
	}
	server := plane.LoopbackServer(serverUnit, serverUser)
	server.Args = append(server.Args,
		fmt.Sprintf("--secure-port=%d", cluster.MetricsServerPort),
		"--kubelet-certificate-authority="+server.Add("kubelet-ca.crt", plane.Secrets.KubeletCAs()),
		"--kubelet-preferred-address-types=InternalIP",
		"--kubelet-use-node-status-port",
		"--metric-resolution=15s",
	)
	// Not from the kubelets' CA, which signs whatever name a node has.
	serving := pki.Client(serviceName)
	serving.Hosts = []string{serviceName + ".kube-system.svc"}
	return frontConfig{
		address: plane.Address, server: server, serving: plane.Issue(serviceName, plane.Secrets.FrontProxyCA, serving), client: plane.FrontProxy(),
		clientCA: plane.Secrets.FrontProxyCAs(), serverCA: plane.Secrets.KubeletCAs(),
	}, true
}
