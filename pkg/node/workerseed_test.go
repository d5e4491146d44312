//go:build faults && linux

package node_test

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery/beacon"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/pkg/seed"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// This scenario lives here because it speaks the nodes' own protocol, as a thief of a worker's card could.

const impostorArgument = "impostor"

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == impostorArgument {
		impersonate(os.Args[2])
	}
	os.Exit(m.Run())
}

// thief has a worker seed and a key of its own.
type thief struct {
	seed   *seed.Seed
	keys   *pki.Keyring
	id     cluster.NodeID
	tls    *tls.Config
	client *rpc.Client
}

func newThief(seedDir string, dial rpc.DialFunc) (th thief, err error) {
	if th.seed, err = seed.Read(seedDir); err != nil {
		return th, err
	}
	if th.keys, err = pki.NewKeyring(th.seed.Config.Cluster, string(th.seed.Config.Token)); err != nil {
		return th, err
	}
	public, key, _ := ed25519.GenerateKey(nil)
	th.id = cluster.IDOf(public)
	if th.tls, err = th.keys.ManagementTLS(key); err != nil {
		return th, err
	}
	th.client, err = rpc.NewClient(th.keys, key, dial)
	return th, err
}

func TestWorkerSeedMakesAWorkerAndNothingMore(t *testing.T) {
	c := labtest.Up(t, "3", labtest.Set("replaceAfter=5s"))
	c.Nodeinit("seed", "build", "--worker", "-o", "worker")
	th, err := newThief(filepath.Join(c.Lab.SeedDir(), "worker"), c.Lab.DialContext)
	labtest.Must(t, err)
	ctx := t.Context()

	t.Log("it joins, and is not given the seat of a dead voter even if it asks for one")
	eager := strings.Replace(string(th.seed.Files["user-data"]), "role: worker", "role: auto", 1)
	worker := c.Add("1", labtest.UserData(eager))[0]
	victim := c.Nodes(c.Holder(), worker)[0]
	answer, err := rpc.Get[wire.Versioned[wire.Report]](ctx, th.client, c.Machine(victim).Address.String(), wire.RouteNode)
	labtest.Must(t, err)
	stolen := answer.Body.Value
	c.Off(victim)
	c.WaitCondition(c.Holder(), "VoterDown", victim)
	c.Consistently("the voters stay", 15*time.Second, func() error { return labtest.Same(fmt.Sprint(labtest.Voters(c.Status())), "[n1 n2 n3]") })
	labtest.Equal(t, "its role", c.Node(worker).Role, api.RoleWorker)

	t.Log("it takes no name, not even with the hostname and the MAC of a node that is off")
	claim := stolen
	claim.ID, claim.Address, claim.Fitness.Role = th.id, netip.MustParseAddr(lab.ClientAddress), cluster.RoleControlPlane
	assigned, err := rpc.Trusted(rpc.Post[wire.Versioned[wire.Assignment]](ctx, th.client, lab.VIP, wire.RouteCheckIn, wire.CheckIn{Report: claim}))
	labtest.Must(t, err)
	_, publicKey, err := pki.NewKey()
	labtest.Must(t, err)
	grant, err := rpc.Trusted(rpc.Post[wire.Grant](ctx, th.client, lab.VIP, wire.RouteCredentials, wire.CredentialRequest{PublicKey: publicKey, Address: claim.Address}))
	labtest.Must(t, err)
	cert, err := pki.ParseCertificate(grant.KubeletClient)
	labtest.Must(t, err)
	labtest.Equal(t, "its identity", cert.Subject.CommonName, "system:node:"+victim+"-"+string(th.id[:4]))
	if _, isMember := assigned.Value.MemberOn(th.id); isMember {
		t.Error("it was given a seat")
	}
	_, err = rpc.Post[wire.Versioned[wire.Assignment]](ctx, th.client, lab.VIP, wire.RouteCheckIn, wire.CheckIn{Report: stolen})
	labtest.Fails(t, "a check-in under the other's ID", err, "not from the node that it describes")

	t.Log("it gets no administrator's powers, from the leader or by way of another voter")
	for _, node := range c.Nodes(victim, worker) {
		host := c.Machine(node).Address.String()
		for _, route := range []string{wire.RouteKubeconfig, wire.RouteRestore, wire.RouteRecover, wire.RouteRelease, wire.RouteRemove, wire.RouteReboot} {
			_, err := rpc.Post[struct{}](ctx, th.client, host, route, wire.NodeOrder{Name: worker})
			labtest.Fails(t, route, err, "full token")
		}
		labtest.Fails(t, "a backup", th.client.Download(ctx, host, wire.RouteBackup, io.Discard), "full token")

		for _, port := range []int{cluster.EtcdClientPort, cluster.EtcdPeerPort} {
			conn, err := c.Lab.DialContext(ctx, "tcp", fmt.Sprint(host, ":", port))
			labtest.Must(t, err)
			labtest.Must(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
			_, err = tls.Client(conn, &tls.Config{
				InsecureSkipVerify:   true,
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &th.tls.Certificates[0], nil },
			}).Read(make([]byte, 1))
			labtest.Fails(t, fmt.Sprint("etcd's port ", port), err, "unknown certificate authority")
			conn.Close()
		}
	}

	t.Log("its gossip gets it dialled, and no further")
	self, err := os.Executable()
	labtest.Must(t, err)
	encoded, err := json.Marshal(stolen)
	labtest.Must(t, err)
	log := c.Background(self, impostorArgument, string(encoded))
	for _, node := range c.Nodes(victim, worker) {
		c.Eventually(node+" has heard the impostor twice", func() error {
			text, _ := os.ReadFile(log)
			return labtest.Same(strings.Count(string(text), c.Machine(node).Address.String()+":") > 1, true)
		})
		labtest.Contains(t, "where "+node+"'s etcd looks for the voter", c.Exec(node, "cat", "/run/nodeinit/nodeinit-etcd/config.json"),
			fmt.Sprintf("%q:%q", stolen.LocalMember.PeerName, stolen.Address))
	}
	c.On(lab.SameAddress, victim)
	c.WaitReady()
	labtest.Equal(t, "the voter's ID", c.Node(victim).ID, string(stolen.ID))
	c.Put("greeting", "hello")
}

// impersonate runs on the lab's client for a minute. It announces itself as a
// voter, and reports that voter's seat, the lead and a later epoch as its own.
func impersonate(report string) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	var claim wire.Report
	check(json.Unmarshal([]byte(report), &claim))
	th, err := newThief("worker", nil)
	check(err)
	announced := beacon.Beacon{
		Kind: beacon.Tell, ID: claim.ID, Address: netip.MustParseAddr(lab.ClientAddress),
		Standing: uint8(discovery.Voter), FullToken: true, Lifetime: time.Minute,
	}
	claim.ID, claim.Address, claim.Leads, claim.ClusterEpoch.Number = th.id, announced.Address, true, 1<<40

	listener, err := tls.Listen("tcp", fmt.Sprint(":", cluster.ManagementPort), th.tls)
	check(err)
	lie := rpc.Query(th.keys, func(context.Context, rpc.Caller, url.Values) (wire.Versioned[wire.Report], error) {
		return wire.Version(claim), nil
	})
	go func() {
		check(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Println(r.RemoteAddr)
			lie(w, r)
		})))
	}()

	codec, err := beacon.NewCodec(th.seed.Config.Cluster, th.keys.GossipKeys()...)
	check(err)
	datagram, err := codec.Encode(announced)
	check(err)
	conn, err := net.Dial("udp", fmt.Sprint("10.77.0.255:", cluster.BeaconPort))
	check(err)
	for range 60 {
		_, err := conn.Write(datagram)
		check(err)
		time.Sleep(time.Second)
	}
	os.Exit(0)
}
