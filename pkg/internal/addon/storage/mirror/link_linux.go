package mirror

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/drbd"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/nft"
)

// wantedLink returns the connection that the last order calls for, and the folder at its other end.
func (h *holder) wantedLink() (_ drbd.Link, peerFolder string) {
	own, peer := h.Order.Record.Sides(h.Folder)
	if own == nil {
		return drbd.Link{}, ""
	}
	port := uint16(cluster.MirrorPort + h.Order.Record.Slot)
	return drbd.Link{
		Own: netip.AddrPortFrom(h.node.Self.Get().Address, port), Peer: netip.AddrPortFrom(h.Order.Peer, port), Secret: h.Order.Secret, Yields: !own.Current,
	}, peer.Folder
}

// isLinked leaves a connection alone that only differs in how it would begin. If either address is not known, so is the old one.
func (h *holder) isLinked(s arbiter.State) bool {
	link, peerFolder := h.wantedLink()
	if s.Link == arbiter.Connected {
		link.Secret, link.Yields = h.Link.Secret, h.Link.Yields
	}
	return peerFolder == h.PeerFolder && (link == h.Link || !link.Own.IsValid() || !link.Peer.IsValid())
}

func (h *holder) connect(ctx context.Context) error {
	link, peerFolder := h.wantedLink()
	if !link.Own.IsValid() || !link.Peer.IsValid() {
		return errors.New("a holder has no address")
	}
	if err := errors.Join(h.slot.hangUp(ctx), h.node.guard.admit(ctx, h.Folder, link)); err != nil {
		return err
	}
	h.Link, h.PeerFolder = link, peerFolder
	return errors.Join(h.slot.tenancyFile().Save(h.tenancy), h.slot.Connect(ctx, link))
}

//go:embed rules.nft
var chains string

// guard keeps all but the other holder from a copy's port. DRBD itself would take a call from anybody, and lose its peer's over it.
type guard struct {
	mu    sync.Mutex
	links map[string]drbd.Link
	table nft.Table
}

// admit takes the zero link for a copy that has none any more. The table goes with the last.
func (g *guard) admit(ctx context.Context, folder string, link drbd.Link) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.links == nil {
		g.links, g.table = map[string]drbd.Link{}, nft.Table{Name: "nodeinit-mirrors", Chains: nft.Template(chains)}
	}
	if g.links[folder] = link; !link.Peer.IsValid() {
		delete(g.links, folder)
	}
	if len(g.links) == 0 {
		return g.table.Delete(ctx)
	}
	return g.table.Set(ctx, slices.SortedFunc(maps.Values(g.links), func(a, b drbd.Link) int { return a.Own.Compare(b.Own) }))
}
