//go:build bench && linux

package bench

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

var voters = []string{"n1", "n2", "n3"}

// contender is what differs between the sides. All measuring is the same for both.
type contender interface {
	side() side
	// machines are blank, off, and share no page with another.
	machines() []labtest.Option
	// found does an administrator's work on voters that have just been powered on. It returns
	// as soon as the API can be used; the rest goes on in the group.
	found(c *labtest.Cluster, remainder *errgroup.Group) *rest.Config
	countVoters(c *labtest.Cluster) (int, error)
	// join is found for a worker.
	join(c *labtest.Cluster, worker string)
	// leadingHolder returns the machine that both holds the VIP and leads etcd.
	leadingHolder(c *labtest.Cluster) string
	etcd() labtest.EtcdAccess
}

func newContender(t *testing.T, s side) contender {
	if s == ours {
		return nodeinit{t}
	}
	return &kubeadm{t: t}
}

// settleDisks keeps the writing of blank disks out of what is timed next.
func settleDisks() { syscall.Sync() }

type nodeinit struct{ t *testing.T }

// withoutAddons switches off what the peer lacks.
var withoutAddons = labtest.Set("disable=[loadBalancer, local-path, metrics-server, network-policy]")

func (nodeinit) side() side { return ours }

func (n nodeinit) machines() []labtest.Option {
	return []labtest.Option{labtest.LeaveOff(), labtest.Image(labtest.Need(n.t, "NODEINIT_IMAGE")), withoutAddons}
}

func (nodeinit) found(c *labtest.Cluster, _ *errgroup.Group) *rest.Config { return c.RESTConfig() }

func (n nodeinit) countVoters(c *labtest.Cluster) (int, error) {
	status, err := c.Lab.Status(n.t.Context())
	return len(labtest.Voters(status)), err
}

func (nodeinit) join(*labtest.Cluster, string) {}

func (nodeinit) leadingHolder(c *labtest.Cluster) string { return c.Holder() }

func (nodeinit) etcd() labtest.EtcdAccess { return labtest.NodeEtcd }

// kubeadm has keepalived prefer its first machine.
type kubeadm struct {
	t       *testing.T
	members etcdserverpb.ClusterClient
}

func (*kubeadm) side() side { return peer }

func (k *kubeadm) machines() []labtest.Option {
	return []labtest.Option{labtest.LeaveOff(), labtest.System(labtest.Need(k.t, "NODEINIT_PEER"))}
}

func (k *kubeadm) found(c *labtest.Cluster, remainder *errgroup.Group) *rest.Config {
	c.Exec("n1", "set-up", "prepare", "n1", "101")
	c.Exec("n1", "set-up", "init")
	remainder.Go(func() error {
		// kubeadm's manual asks for one after another.
		for _, name := range voters[1:] {
			if _, err := c.TryExec(name, "sh", "-c", "set-up prepare "+name+" 100 && set-up join control-plane"); err != nil {
				return err
			}
		}
		return nil
	})
	etcd := c.Etcd("n1", k.etcd())
	k.t.Cleanup(func() { _ = etcd.Close() })
	k.members = etcdserverpb.NewClusterClient(etcd.ActiveConnection())
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.Exec("n1", "cat", "/etc/kubernetes/admin.conf")))
	labtest.Must(k.t, err)
	config.Dial, config.Proxy = c.Lab.DialContext, http.ProxyURL(nil)
	return config
}

func (k *kubeadm) countVoters(*labtest.Cluster) (int, error) {
	ctx, cancel := context.WithTimeout(k.t.Context(), requestTimeout)
	defer cancel()
	list, err := k.members.MemberList(ctx, &etcdserverpb.MemberListRequest{})
	return len(slices.DeleteFunc(list.GetMembers(), (*etcdserverpb.Member).GetIsLearner)), err
}

func (*kubeadm) join(c *labtest.Cluster, worker string) {
	c.Exec(worker, "sh", "-c", "set-up prepare "+worker+" && set-up join worker")
}

func (k *kubeadm) leadingHolder(c *labtest.Cluster) string {
	c.WaitExec("n1", "ip address | grep -F "+lab.VIP)
	holder := c.EtcdStatus("n1", k.etcd()).Header.MemberId
	for _, name := range voters {
		if status := c.EtcdStatus(name, k.etcd()); status.Leader == status.Header.MemberId && status.Leader != holder {
			etcd := c.Etcd(name, k.etcd())
			_, err := etcd.MoveLeader(k.t.Context(), holder)
			_ = etcd.Close()
			labtest.Must(k.t, err)
		}
	}
	c.Eventually("the holder leads etcd", func() error {
		if leader := c.EtcdStatus("n1", k.etcd()).Leader; leader != holder {
			return fmt.Errorf("%x does", leader)
		}
		return nil
	})
	return "n1"
}

func (*kubeadm) etcd() labtest.EtcdAccess {
	const pki = "/etc/kubernetes/pki/"
	return labtest.EtcdAccess{CA: pki + "etcd/ca.crt", Cert: pki + "apiserver-etcd-client.crt", Key: pki + "apiserver-etcd-client.key", ServerName: "localhost"}
}
