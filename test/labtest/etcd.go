//go:build linux

package labtest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// EtcdAccess is how a machine's API server reaches its etcd.
type EtcdAccess struct {
	// CA, Cert and Key are paths on the machine.
	CA, Cert, Key string
	// ServerName is in the member's certificate.
	ServerName string
}

// NodeEtcd is the access on a voter that runs our image.
var NodeEtcd = EtcdAccess{
	CA: "/run/nodeinit/nodeinit-etcd/ca.crt", Cert: "/run/nodeinit/nodeinit-etcd/member.crt", Key: "/run/nodeinit/nodeinit-etcd/member.key",
	ServerName: "etcd.nodeinit.internal",
}

// Etcd returns a client of a machine's own member. The caller closes it.
func (c *Cluster) Etcd(machine string, access EtcdAccess) *clientv3.Client {
	c.t.Helper()
	read := func(path string) []byte { return []byte(c.Exec(machine, "cat", path)) }
	pair, err := tls.X509KeyPair(read(access.Cert), read(access.Key))
	c.must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(read(access.CA))
	address := net.JoinHostPort(c.Machine(machine).Address.String(), "2379")
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"https://" + access.ServerName + ":2379"},
		TLS:       &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots},
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return c.Lab.DialContext(ctx, "tcp", address)
		})},
	})
	c.must(err)
	return client
}

// EtcdStatus returns what a machine's member says of itself. Its term grows with each election.
func (c *Cluster) EtcdStatus(machine string, access EtcdAccess) (status *clientv3.StatusResponse) {
	c.t.Helper()
	client := c.Etcd(machine, access)
	defer client.Close()
	c.eventually("etcd answers on "+machine, func(ctx context.Context) (err error) {
		status, err = client.Status(ctx, client.Endpoints()[0])
		return err
	})
	return status
}
