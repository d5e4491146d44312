package imageshare

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// locateTimeout is what a leader that hangs adds to a pull.
	locateTimeout = 3 * time.Second
	callTimeout   = 30 * time.Second
)

var errNotHeld = &rpc.Refusal{Status: http.StatusNotFound, Code: "NotHeld", Reason: images.ErrNotHeld.Error()}

// remote is the leader and the other nodes, as one node calls them.
type remote struct {
	client  *rpc.Client
	keys    *pki.Keyring
	contact watch.View[wire.Contact]
	self    watch.View[wire.Report]
}

func (r remote) Locate(ctx context.Context, name string) wire.ImageWhereabouts {
	leader := r.contact.Get().Leader
	if !leader.IsValid() {
		return wire.ImageWhereabouts{}
	}
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	found, _ := rpc.Trusted(rpc.Get[wire.ImageWhereabouts](ctx, r.client, leader.String(), wire.RouteLocateImage+"?image="+url.QueryEscape(name))) // The registry is left.
	if r.self.Get().IsEdge() && !found.Record.Imported {
		return wire.ImageWhereabouts{} // The other site's uplink is slower than a registry, and needed for the cluster.
	}
	return found
}

func (r remote) Open(ctx context.Context, holder netip.Addr, repository string, blob digest.Digest) (io.ReadCloser, error) {
	body, err := r.client.Open(ctx, holder.String(), wire.RouteImageBlob+"?"+url.Values{"repository": {repository}, "digest": {blob.String()}}.Encode())
	if errors.Is(err, errNotHeld) {
		return nil, images.ErrNotHeld
	}
	return body, err
}

func (r remote) Record(ctx context.Context, record wire.ImageRecord) error {
	if !r.keys.IsFull() || r.self.Get().ClusterID == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for { // An import takes long enough to meet a change of leader.
		_, err := post[struct{}](ctx, r, wire.RouteRecordImage, record)
		if rpc.IsUnknownRoute(err) {
			return errors.New("the leader is not upgraded yet; import it again once it is")
		} else if err == nil || !watch.Wait(ctx, time.Second) {
			return err
		}
	}
}

func (r remote) sync(ctx context.Context, request syncRequest) (syncAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return post[syncAnswer](ctx, r, wire.RouteSyncImages, request)
}

func post[Out, In any](ctx context.Context, r remote, route string, message In) (none Out, _ error) {
	contact := r.contact.Get()
	if !contact.Admitted || contact.Removed || !contact.Leader.IsValid() {
		return none, rpc.ErrNotLeader
	}
	return rpc.Trusted(rpc.Post[Out](ctx, r.client, contact.Leader.String(), route, message))
}

// blobs needs no check of its own: the management API lets only the cluster's machines in, and no pod has their keys.
func blobs(library *images.Library) http.Handler {
	return rpc.Stream(func(ctx context.Context, query url.Values, to io.Writer) error {
		err := library.SendBlob(ctx, query.Get("repository"), digest.Digest(query.Get("digest")), to)
		if errors.Is(err, images.ErrNotHeld) {
			return errNotHeld
		}
		return err
	})
}
