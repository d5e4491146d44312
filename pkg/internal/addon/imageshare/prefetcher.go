package imageshare

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/nodeinit/nodeinit/pkg/internal/base/limit"
	"github.com/nodeinit/nodeinit/pkg/internal/images"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

// prefetchSocket is where our containerd asks before each pull for a pod. Only root can reach its folder.
// image/upstream/cmd/containerd/prefetch.go is the other end.
const prefetchSocket = units.RunDir + "/prefetch.sock"

type prefetcher struct{ library *images.Library }

// Run serves until ctx ends.
func (p prefetcher) Run(ctx context.Context) error {
	_ = os.Remove(prefetchSocket) // A daemon that was killed leaves it.
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", prefetchSocket)
	if err != nil {
		return err
	}
	return limit.Prefetch.Serve(ctx, listener, nil, p)
}

func (p prefetcher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var pull struct {
		Image string `json:"image"`
		registry.Login
	}
	// Only once the body is read to its end does the server notice the caller's hanging up.
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(body, &pull)
	}
	if err == nil {
		err = p.library.Prefetch(r.Context(), pull.Image, pull.Login, func(whole bool) {
			if json.NewEncoder(w).Encode(whole) == nil && http.NewResponseController(w).Flush() == nil {
				<-r.Context().Done() // containerd hangs up when its own pull has ended.
			}
		})
	}
	if errors.Is(err, images.ErrImportMissing) {
		http.Error(w, err.Error(), http.StatusConflict)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
