package flanneld

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

const tunnelCheckPeriod = 2 * time.Second

func ipv6Range(node *corev1.Node) netip.Prefix {
	for _, text := range node.Spec.PodCIDRs {
		if pods, err := netip.ParsePrefix(text); err == nil && pods.Addr().Is6() {
			return pods
		}
	}
	return netip.Prefix{}
}

// tunnelEnds leaves out the nodes whose flannel has not announced itself.
func tunnelEnds(nodes []*corev1.Node, self string) (ends []tunnelEnd) {
	for _, node := range nodes {
		var device struct{ VtepMAC string }
		unannounced := json.Unmarshal([]byte(node.Annotations[annotationPrefix+"/backend-data"]), &device)
		mac, err := net.ParseMAC(device.VtepMAC)
		end := tunnelEnd{ipv6Range(node), net.ParseIP(node.Annotations[annotationPrefix+"/public-ip"]).To4(), mac}
		if unannounced == nil && err == nil && end.pods.IsValid() && end.address != nil && node.Name != self {
			ends = append(ends, end)
		}
	}
	return ends
}

// carryIPv6 routes IPv6 pods through the IPv4 tunnel, and returns this node's range. Flannel's own IPv6
// needs such addresses on the LAN, so a cluster would not start while a router is without its prefix.
func carryIPv6(ctx context.Context, o options, tunnel string) (own netip.Prefix, _ error) {
	access, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if err != nil {
		return own, err
	}
	client, err := kubernetes.NewForConfig(access)
	if err != nil {
		return own, err
	}
	caches := informers.NewSharedInformerFactory(client, 0)
	nodes := caches.Core().V1().Nodes().Lister()
	caches.Start(ctx.Done())
	caches.WaitForCacheSync(ctx.Done())
	self, err := nodes.Get(o.nodeName)
	if err != nil {
		return own, err
	}
	if own = ipv6Range(self); !own.IsValid() {
		return own, errors.New("this Node has no such range")
	}
	go func() {
		for failing := false; ctx.Err() == nil; time.Sleep(tunnelCheckPeriod) {
			all, _ := nodes.List(labels.Everything()) // A cache cannot fail.
			err := routeIPv6(tunnel, own, o.services6, tunnelEnds(all, o.nodeName))
			if err != nil && !failing {
				log.Printf("cannot route IPv6: %v", err)
			}
			failing = err != nil
		}
	}()
	return own, os.WriteFile("/proc/sys/net/ipv6/conf/all/forwarding", []byte("1"), 0)
}

// routeIPv6 gives each end of the tunnel the first address of its range, as flannel does for IPv4.
func routeIPv6(name string, own, services netip.Prefix, ends []tunnelEnd) error {
	tunnel, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	index := tunnel.Attrs().Index
	routes, err := netlink.RouteList(tunnel, netlink.FAMILY_V6)
	errs := []error{
		err,
		netlink.AddrAdd(tunnel, &netlink.Addr{IPNet: toIPNet(netip.PrefixFrom(own.Addr(), 128)), Flags: unix.IFA_F_NODAD}),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Dst: toIPNet(services)}),
	}
	for _, route := range routes {
		if route.Gw != nil && !slices.ContainsFunc(ends, func(end tunnelEnd) bool { return route.Gw.Equal(end.pods.Addr().AsSlice()) }) {
			errs = append(errs, netlink.RouteDel(&route))
		}
	}
	for _, end := range ends {
		errs = append(errs, end.introduce(tunnel), netlink.RouteAdd(end.route(tunnel)))
	}
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, os.ErrExist) })...)
}
