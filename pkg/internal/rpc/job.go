package rpc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// A job is a task for which the caller serves HTTP to the node, over the same connection. So a node can
// write a backup to a laptop that it cannot dial, or to a bucket whose keys it must not have.

func jobConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	// On a slow link, a ping waits behind a window of data for each stream.
	config.MaxStreamWindowSize, config.ConnectionWriteTimeout, config.LogOutput = 1<<20, 3*time.Minute, io.Discard
	return config
}

// Job serves a route for Run. The transport leads to the caller, whatever a request's host is.
func Job[In, Out any](keys *pki.Keyring, serve func(context.Context, In, http.RoundTripper, *watch.Value[Progress]) (Out, error)) http.HandlerFunc {
	return FullOnly(keys, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		order, err := readMessage[In](r)
		if err == nil {
			_, err = io.Copy(io.Discard, r.Body)
		}
		if err != nil {
			Refuse(w, err)
			return
		}
		switchProtocols(w, r, func(conn io.ReadWriteCloser) {
			session, _ := yamux.Server(conn, jobConfig()) // The configuration is sound.
			defer session.Close()
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			go func() {
				<-session.CloseChan()
				cancel()
			}()
			lines, err := session.Accept()
			if err != nil {
				return
			}
			caller := &http.Transport{MaxIdleConnsPerHost: 8, DialContext: func(context.Context, string, string) (net.Conn, error) { return session.Open() }}
			tell(w, lines, func(progress *watch.Value[Progress]) (Out, error) { return serve(ctx, order, caller, progress) })
			_, _ = io.Copy(io.Discard, lines) // The caller hangs up once it has the last line.
		})
	}))
}

// Run starts a job, and serves the node and reports the progress until that ends.
func Run[Out, In any](ctx context.Context, c *Client, host, route string, order In, offered http.Handler, report func(Progress)) (result Out, _ error) {
	encoded, err := json.Marshal(order)
	if err != nil {
		return result, err
	}
	conn, _, err := c.upgrade(ctx, http.MethodPost, host, route, bytes.NewReader(encoded))
	if err != nil {
		return result, err
	}
	session, _ := yamux.Client(conn, jobConfig()) // The configuration is sound.
	defer session.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(ctx, func() { _ = session.Close() })
	silence := time.AfterFunc(jobSilence, func() { cancel(errors.New("the node has fallen silent")) })
	defer silence.Stop()
	server := &http.Server{Handler: offered, BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(session) }() // It ends with the session.
	lines, err := session.Open()
	if err == nil {
		result, err = listen[Out](lines, func(progress Progress) {
			silence.Reset(jobSilence)
			report(progress)
		})
	}
	if err != nil {
		return result, cmp.Or(context.Cause(ctx), err)
	}
	return result, nil
}

// jobSilence is longer than a task's, since its lines share a slow link with its data.
const jobSilence = 2 * taskSilence
