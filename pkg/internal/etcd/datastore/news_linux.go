package datastore

import (
	"context"
	"io"
	"net"
	"os"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"
)

// newsSocket carries a byte whenever the member's Status may have changed, and closes when its process ends.
// So the daemon sees an election at once, without asking many times a second.
var newsSocket = Unit.Path("news.sock")

// serveNews serves until the server stops.
func serveNews(server *etcdserver.EtcdServer, path string) error {
	_ = os.Remove(path) // Listen says so if it is still there.
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	go func() {
		<-server.StoppingNotify()
		_ = listener.Close()
	}()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go tellNews(server, conn)
		}
	}()
	return nil
}

func tellNews(server *etcdserver.EtcdServer, conn net.Conn) {
	defer func() { _ = conn.Close() }()
	hungUp := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(hungUp)
	}()
	// etcd announces a new leader, but neither the loss of one nor a promotion.
	ticks := time.Tick(flushPeriod)
	for told := (Status{}); ; {
		elected, committed := server.LeaderChangedNotify(), server.FirstCommitInTermNotify()
		own := server.Cluster().Member(server.MemberID())
		if now := (Status{Member: uint64(server.MemberID()), Leader: server.Lead(), Term: server.Term(), Learner: own != nil && own.IsLearner}); now != told {
			if _, err := conn.Write([]byte{0}); err != nil {
				return
			}
			told = now
		}
		select {
		case <-elected:
		case <-committed:
			told = Status{} // The term is set only a moment later.
		case <-ticks:
		case <-hungUp:
			return
		case <-server.StoppingNotify():
			return
		}
	}
}

// FollowNews calls tell at each change in the node's member, until that or ctx ends.
func FollowNews(ctx context.Context, tell func()) error { return followNews(ctx, newsSocket, tell) }

func followNews(ctx context.Context, path string, tell func()) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for buffer := make([]byte, 64); ; tell() {
		if _, err := conn.Read(buffer); err != nil {
			return err
		}
	}
}
