package rpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	streamProtocol = "nodeinit-stream"
	connectTimeout = time.Minute
)

// Connect calls a route that turns the connection into a stream. ctx bounds only the call.
func (c *Client) Connect(ctx context.Context, host, route string) (io.ReadWriteCloser, error) {
	stream, from, err := c.upgrade(ctx, http.MethodGet, host, route, nil)
	if err == nil && !from.Full {
		return nil, errors.Join(ErrNotTrusted, stream.Close())
	}
	return stream, err
}

func (c *Client) upgrade(ctx context.Context, method, host, route string, message io.Reader) (io.ReadWriteCloser, Caller, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	body, from, err := c.send(ctx, method, host, route, message, streamProtocol)
	if err != nil {
		return nil, from, err
	}
	if stream, upgraded := body.(io.ReadWriteCloser); upgraded {
		return stream, from, nil
	}
	return nil, from, errors.Join(errors.New("the answer is no stream"), body.Close())
}

// Through connects to an edge node's address and port, by way of the leader.
func (c *Client) Through(ctx context.Context, leader, address string) (io.ReadWriteCloser, error) {
	return c.Connect(ctx, leader, wire.RouteThrough+"?to="+url.QueryEscape(address))
}

// SetLeader names the way by which later calls reach edge nodes.
func (c *Client) SetLeader(host string) { c.leader.Store(&host) }

// tunnelling wraps a way to dial, which is never asked for an edge node's address.
func (c *Client) tunnelling(dial DialFunc) DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if to, _ := netip.ParseAddrPort(address); !cluster.EdgeRange.Contains(to.Addr()) {
			return dial(ctx, network, address)
		}
		leader := c.leader.Load()
		if leader == nil {
			return nil, errors.New("an edge node is reached through the leader, and none is known")
		}
		stream, err := cmp.Or(c.parent, c).Through(ctx, *leader, address)
		if err != nil {
			return nil, err
		}
		// The pipe lends the stream deadlines and addresses.
		near, far := net.Pipe()
		go Splice(far, stream)
		return near, nil
	}
}

// Splice copies both ways until either side ends. All that passes is TLS, which never closes by halves.
func Splice(a, b io.ReadWriteCloser) {
	pass := func(to, from io.ReadWriteCloser) {
		_, _ = io.Copy(to, from)
		_, _ = a.Close(), b.Close()
	}
	go pass(a, b)
	pass(b, a)
}

// Switch serves a route for Connect. If prepare agrees, its result is given the stream.
func Switch(keys *pki.Keyring, prepare func(Caller, url.Values) (func(io.ReadWriteCloser), error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var use func(io.ReadWriteCloser)
		caller, err := identify(keys, r.TLS, r.Header)
		if err == nil {
			use, err = prepare(caller, r.URL.Query())
		}
		if err != nil {
			Refuse(w, err)
			return
		}
		switchProtocols(w, r, use)
	}
}

func switchProtocols(w http.ResponseWriter, r *http.Request, use func(io.ReadWriteCloser)) {
	// The caller sends nothing before this answer, so nothing is left in the buffer.
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler) // Only HTTP/2 cannot, which this API does not speak.
	}
	defer conn.Close()
	defer context.AfterFunc(r.Context(), func() { _ = conn.Close() })()
	// If this fails, so does the stream.
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+streamProtocol+"\r\n\r\n")
	use(conn)
}
