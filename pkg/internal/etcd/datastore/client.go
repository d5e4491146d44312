package datastore

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// requestTimeout bounds every call, so that nothing waits for ever on a lost quorum.
const requestTimeout = 5 * time.Second

// flowWindow is ample for a LAN. Without a fixed one, gRPC sizes it by a ping after every quiet spell.
const flowWindow = 4 << 20

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Local returns the address of this node's member.
func Local() netip.Addr { return loopback }

// Client talks to this node's member, and to others where a method takes an address.
type Client struct {
	tls *tls.Config
	// decoded are the nodes' records of the last Load, by their stored form.
	decoded atomic.Pointer[map[string]NodeRecord]

	mu    sync.Mutex
	conns map[netip.Addr]*clientv3.Client
}

// NewClient returns a client. It connects when first used.
func NewClient(keys *pki.Keyring, key ed25519.PrivateKey) (*Client, error) {
	if !keys.IsFull() {
		return nil, pki.ErrWorkerToken
	}
	return &Client{tls: followingTLS(keys, key), conns: map[netip.Addr]*clientv3.Client{}}, nil
}

// followingTLS goes by the tokens that count at each handshake.
func followingTLS(keys *pki.Keyring, key ed25519.PrivateKey) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			_, own, err := keys.EtcdCredentials(key, pki.EtcdLocalName)
			cert, pairErr := tls.X509KeyPair(own.Cert, own.Key)
			return &cert, cmp.Or(err, pairErr)
		},
		InsecureSkipVerify: true, // VerifyConnection does that, with roots that can change.
		VerifyConnection: func(connection tls.ConnectionState) error {
			ca, _, err := keys.EtcdCredentials(key, pki.EtcdLocalName)
			options := x509.VerifyOptions{DNSName: pki.EtcdLocalName, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
			options.Roots.AppendCertsFromPEM(ca)
			for _, cert := range connection.PeerCertificates[1:] {
				options.Intermediates.AddCert(cert)
			}
			if err == nil {
				_, err = connection.PeerCertificates[0].Verify(options)
			}
			return err
		},
	}
}

// TLS returns how to reach the node's own member over HTTP.
func (c *Client) TLS() *tls.Config { return c.tls.Clone() }

// Status is what a member says of itself. The zero Status is one that does not answer.
type Status struct {
	Member, Leader, Term uint64
	Learner              bool
	// Data is the version of etcd that its files need.
	Data string
}

// Up reports whether the member answers and knows a leader.
func (s Status) Up() bool { return s.Leader != 0 }

// Leads reports whether the member believes that it is the leader.
func (s Status) Leads() bool { return s.Up() && s.Leader == s.Member }

// IsTimeout tells a member that is slow from one that is not there.
func IsTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || status.Code(err) == codes.DeadlineExceeded
}

// Status asks this node's member.
func (c *Client) Status(ctx context.Context) (Status, error) { return c.StatusAt(ctx, loopback) }

// StatusAt asks the member at an address.
func (c *Client) StatusAt(ctx context.Context, address netip.Addr) (Status, error) {
	answer, err := c.rawStatus(ctx, address)
	if err != nil {
		return Status{}, err
	}
	return Status{Member: answer.Header.MemberId, Leader: answer.Leader, Term: answer.RaftTerm, Learner: answer.IsLearner, Data: answer.StorageVersion}, nil
}

func (c *Client) rawStatus(ctx context.Context, address netip.Addr) (*etcdserverpb.StatusResponse, error) {
	return call(ctx, c, address, func(ctx context.Context, etcd *clientv3.Client) (*etcdserverpb.StatusResponse, error) {
		// The library's own Status dials anew for each call.
		return etcdserverpb.NewMaintenanceClient(etcd.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{}, grpc.WaitForReady(false))
	})
}

// ConfirmLead fails unless a linearizable read is served in the term in which this node's member
// has led. The read alone proves nothing: followers serve it too. But one that does so has applied
// an entry of its leader's term, and a term has only one leader.
func (c *Client) ConfirmLead(ctx context.Context, before Status) error {
	read, err := c.get(ctx, clusterKey, clientv3.WithCountOnly())
	if err == nil && (read.Header.RaftTerm != before.Term || !before.Leads()) {
		return errors.New("leadership changed")
	}
	return err
}

// Members returns the members, linearizably. Names and addresses are left to the registry.
func (c *Client) Members(ctx context.Context) ([]wire.Member, error) {
	list, err := call(ctx, c, loopback, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.MemberListResponse, error) {
		return etcd.MemberList(ctx)
	})
	if err != nil {
		return nil, err
	}
	var members []wire.Member
	for _, m := range list.Members {
		member := wire.Member{ID: m.ID, Learner: m.IsLearner, Started: m.Name != ""}
		for _, raw := range m.PeerURLs {
			if parsed, err := url.Parse(raw); err == nil {
				member.PeerName, member.Node = parsed.Hostname(), nodeOf(parsed.Hostname())
			}
		}
		members = append(members, member)
	}
	return members, nil
}

// AddLearner asks the voter at an address to add a node as a new member, without a vote.
func (c *Client) AddLearner(ctx context.Context, voter netip.Addr, node cluster.NodeID) error {
	_, err := call(ctx, c, voter, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.MemberAddResponse, error) {
		return etcd.MemberAddAsLearner(ctx, []string{peerURL(NewPeerName(node))})
	})
	return err
}

// Promote gives a learner its vote.
func (c *Client) Promote(ctx context.Context, member uint64) error {
	_, err := call(ctx, c, loopback, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.MemberPromoteResponse, error) {
		return etcd.MemberPromote(ctx, member)
	})
	return err
}

// Remove asks the voter at an address to end a membership.
func (c *Client) Remove(ctx context.Context, voter netip.Addr, member uint64) error {
	_, err := call(ctx, c, voter, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.MemberRemoveResponse, error) {
		return etcd.MemberRemove(ctx, member)
	})
	return err
}

// HandOver makes this node's member pass leadership on.
func (c *Client) HandOver(ctx context.Context, to uint64) error {
	return c.HandOverAt(ctx, loopback, to)
}

// HandOverAt makes the leader at an address pass leadership on.
func (c *Client) HandOverAt(ctx context.Context, leader netip.Addr, to uint64) error {
	_, err := call(ctx, c, leader, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.MoveLeaderResponse, error) {
		return etcd.MoveLeader(ctx, to)
	})
	return err
}

// HangUp closes the connections to other members, which would otherwise be
// redialled for ever after their addresses have changed.
func (c *Client) HangUp(keep func(netip.Addr) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for address, conn := range c.conns {
		if address != loopback && !keep(address) {
			_ = conn.Close()
			delete(c.conns, address)
		}
	}
}

func call[T any](ctx context.Context, c *Client, address netip.Addr, do func(context.Context, *clientv3.Client) (T, error)) (answer T, err error) {
	etcd, err := c.connect(address)
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return do(ctx, etcd)
}

func (c *Client) connect(address netip.Addr) (*clientv3.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn, ok := c.conns[address]; ok {
		return conn, nil
	}
	// gRPC verifies the endpoint's host, so that is the name in every member's certificate.
	target := endpoint(pki.EtcdLocalName, cluster.EtcdClientPort)
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(address, cluster.EtcdClientPort).String())
	}
	conn, err := clientv3.New(clientv3.Config{
		Endpoints:            []string{target.String()},
		TLS:                  c.tls,
		Logger:               zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(dial), grpc.WithStaticStreamWindowSize(flowWindow), grpc.WithStaticConnWindowSize(flowWindow),
			// gRPC's own back-off grows to two minutes, and a member that is back must be seen at once.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: 500 * time.Millisecond},
				MinConnectTimeout: requestTimeout,
			}),
		},
	})
	if err == nil {
		c.conns[address] = conn
	}
	return conn, err
}
