package rpc_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc/rpctest"
)

func TestAJobCallsBackAndEndsWithItsCaller(t *testing.T) {
	const host = "192.0.2.1"
	lan, ended := rpctest.New(t), make(chan struct{})
	lan.Serve(netip.MustParseAddr(host), lan.Worker, rpc.Job(lan.Worker, func(ctx context.Context, order string, caller http.RoundTripper, progress *watch.Value[rpc.Progress]) (string, error) {
		if order == "wait" {
			defer close(ended)
			progress.Set(rpc.Progress{Note: "waiting"})
			<-ctx.Done()
			return "", ctx.Err()
		}
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://caller/"+order, nil)
		response, err := caller.RoundTrip(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		return string(text), err
	}))
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) })

	if got, err := rpc.Run[string](t.Context(), lan.Client(lan.Full), host, "/", "hello", echo, func(rpc.Progress) {}); got != "/hello" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := rpc.Run[string](t.Context(), lan.Client(lan.Worker), host, "/", "hello", echo, func(rpc.Progress) {}); !errors.Is(err, rpc.ErrForbidden) {
		t.Errorf("a worker's order: %v", err)
	}
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	_, err := rpc.Run[string](ctx, lan.Client(lan.Full), host, "/", "wait", echo, func(p rpc.Progress) {
		if p.Note != "" {
			hangUp()
		}
	})
	if <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("after hanging up: %v", err)
	}
}
