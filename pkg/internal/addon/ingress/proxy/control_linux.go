package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
)

// Run serves what the daemon gives it, until ctx ends.
func Run(ctx context.Context) error {
	p := &Proxy{Listen: func(port int) (net.Listener, error) { return net.ListenTCP("tcp4", &net.TCPAddr{Port: port}) }}
	if err := p.Start(); err != nil {
		return err
	}
	defer p.Stop()
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", routes.Socket)
	if err != nil {
		return err
	}
	var digest atomic.Pointer[string]
	digest.Store(new(""))
	quiet := time.AfterFunc(time.Hour, debug.FreeOSMemory)
	mux := http.NewServeMux()
	mux.HandleFunc("HEAD /", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("ETag", *digest.Load()) })
	mux.HandleFunc("PUT /", func(w http.ResponseWriter, r *http.Request) {
		// Go would keep the former tables' memory for minutes.
		defer quiet.Reset(5 * time.Second)
		table := new(routes.Table)
		err := json.NewDecoder(r.Body).Decode(table)
		if err == nil {
			err = p.Serve(table)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		digest.Store(new(r.Header.Get("ETag")))
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
