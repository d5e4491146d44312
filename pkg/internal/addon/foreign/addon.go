package foreign

import (
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strconv"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

var (
	//go:embed kubeadm.yaml
	kubeadmTemplate string
	//go:embed pod.yaml
	podTemplate string
	//go:embed proxy.yaml
	proxyTemplate string
	//go:embed flannel.yaml
	flannelTemplate string
)

// Addon declares it.
var Addon = addon.Addon{Objects: addObjects, OnControlPlane: onControlPlane}

func addObjects(objects *managed.Objects, config component.AddonsConfig) error {
	settings, host := config.Settings, config.Settings.APIHost()
	values := struct {
		DNSAddress                                                       netip.Addr
		PodRange, ServiceRange                                           netip.Prefix
		Domain, Server, ClusterCA, JoinGroup, Kubernetes, FlannelVersion string
		SeccompDefault                                                   bool
	}{
		DNSAddress: settings.DNSAddress(), PodRange: settings.PodCIDR[0], ServiceRange: settings.ServiceCIDR[0], Domain: cluster.Domain,
		Server: apiServer(host), ClusterCA: base64.StdEncoding.EncodeToString(config.ClusterCA),
		JoinGroup: Group, Kubernetes: config.Kubernetes, FlannelVersion: FlannelVersion, SeccompDefault: settings.SeccompDefault,
	}
	joinable := host != "" && config.Kubernetes != ""
	return errors.Join(
		managed.Add(objects, joinable, values, kubeadmTemplate),
		managed.Add(objects, joinable && settings.Has(cluster.KubeProxy), values, podTemplate+proxyTemplate),
		managed.Add(objects, joinable && settings.Has(cluster.Flannel), values, podTemplate+flannelTemplate),
	)
}

func apiServer(host string) string {
	return net.JoinHostPort(host, strconv.Itoa(cluster.APIServerPort))
}

func onControlPlane(plane *addon.ControlPlane) addon.Parts {
	createToken := func(ctx context.Context, _ rpc.Caller, order wire.JoinTokenOrder) (wire.JoinToken, error) {
		term, err := plane.Leader.CurrentTerm()
		if err != nil {
			return wire.JoinToken{}, err
		}
		return registry{term}.createToken(ctx, order)
	}
	return addon.Parts{
		Routes: map[string]http.Handler{"POST " + wire.RouteJoinToken: rpc.FullOnly(plane.Keys, rpc.Command(plane.Keys, createToken))},
		Leader: leader.Hooks{
			Duty: func(ctx context.Context, term *leader.Term) error {
				return registry{term}.approve(ctx, plane.Keys.Standing())
			},
			Remove: func(ctx context.Context, term *leader.Term, order wire.NodeOrder) (bool, error) {
				if r := (registry{term}); r.has(ctx, order.Name) {
					return true, r.remove(ctx, order)
				}
				return false, nil
			},
		},
	}
}
