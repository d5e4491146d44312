package ingress

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/names"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	unit units.Name = "nodeinit-proxy"
	// checkPeriod is how soon a proxy that has restarted gets its table again.
	checkPeriod = time.Second
	// downAfter is how long a proxy may not answer before its node gives up the address.
	downAfter = 5 * time.Second
)

// Node is the part of each node with the full token. Unless it is chosen, it only waits.
type Node struct {
	Client              *rpc.Client
	Units               *units.Manager
	Link                watch.View[network.Link]
	Contact             watch.View[wire.Contact]
	Health, NamesHealth *health.Reporter

	order         watch.Value[order]
	serves        watch.Value[string]
	wanted, taken watch.Value[map[string]netip.Addr]
}

// orderFile lasts as long as the boot, and keeps the keys off the disk.
var orderFile = state.File[order]{Path: units.RunDir + "/ingress.json", Format: 1}

// Run leaves the proxy running when it ends.
func (n *Node) Run(ctx context.Context) error {
	kept, _, _ := orderFile.Load() // Without it, the leader is asked.
	n.take(kept)
	if kept.Digest != "" {
		n.serves.Set(kept.Digest) // Until it shows otherwise, so that a restart of the daemon moves no address.
	}
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(func() { n.keepProxy(ctx) })
	parts.Go(func() { n.announce(ctx) })
	whom := func(c wire.Contact) wire.Contact { return wire.Contact{Leader: c.Leader, Removed: c.Removed} }
	return watch.Each(ctx, n.Contact, whom, func(ctx context.Context, contact wire.Contact) error {
		if contact.Removed {
			n.keep(order{})
		}
		for contact.Leader.IsValid() && !contact.Removed && ctx.Err() == nil {
			if err := n.ask(ctx, contact.Leader); err != nil && !errors.Is(err, context.Canceled) {
				watch.Wait(ctx, time.Second)
			}
		}
		return nil
	})
}

func (n *Node) take(o order) {
	n.order.Set(o)
	n.wanted.Set(o.Names)
}

func (n *Node) keep(o order) {
	if n.take(o); orderFile.Save(o) != nil {
		slog.Warn("cannot keep the proxy's routes for the next run")
	}
}

// ask gives up on an answer as soon as it has something new to say.
func (n *Node) ask(ctx context.Context, leader netip.Addr) error {
	serves, servesOther := n.serves.Watch()
	taken, takenChanged := n.taken.Watch()
	sent := report{Has: n.order.Get().Digest, Serves: serves, Taken: map[string]netip.Addr{}}
	for _, name := range slices.Sorted(maps.Keys(taken))[:min(len(taken), mostTaken)] {
		sent.Taken[name] = taken[name]
	}
	ctx, cancel := context.WithTimeout(ctx, 2*answerHold)
	defer cancel()
	go func() {
		watch.Wait(ctx, time.Hour, servesOther, takenChanged)
		cancel()
	}()
	answer, err := rpc.Trusted(rpc.Post[order](ctx, n.Client, leader.String(), wire.RouteIngress, sent))
	if err == nil && answer.Digest != sent.Has {
		n.keep(answer)
	} else if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return context.Canceled
	}
	return err
}

func (n *Node) keepProxy(ctx context.Context) {
	control := &http.Client{Timeout: downAfter, Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", routes.Socket)
	}}}
	for answeredAt := time.Now(); ; {
		o, changed := n.order.Watch()
		pause, err := checkPeriod, error(nil)
		if o.Digest == "" {
			n.serves.Set("")
			answeredAt = time.Time{}
			if err = n.Units.Stop(ctx, unit); err == nil {
				pause = time.Hour
			}
		} else if err = give(ctx, control, o); err == nil {
			answeredAt = time.Now()
			n.serves.Set(o.Digest)
		} else {
			if answeredAt.IsZero() {
				answeredAt = time.Now()
			}
			if failed := n.Units.Ensure(ctx, units.Spec{Name: unit}); failed != nil {
				err = failed
			} else if time.Since(answeredAt) < downAfter {
				pause, err = checkPeriod/10, nil
			}
			if err != nil {
				n.serves.Set("")
			}
		}
		if n.Health.Set(addon.Condition(unit, err)); !watch.Wait(ctx, pause, changed) {
			return
		}
	}
}

// give sends the table, unless the proxy has it.
func give(ctx context.Context, control *http.Client, o order) error {
	call := func(method string, body []byte) (digest string, _ error) {
		request, err := http.NewRequestWithContext(ctx, method, "http://proxy/", bytes.NewReader(body))
		if err != nil {
			return "", err
		}
		request.Header.Set("ETag", o.Digest)
		response, err := control.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		if said, _ := io.ReadAll(io.LimitReader(response.Body, 400)); response.StatusCode != http.StatusOK {
			return "", fmt.Errorf("it refuses its routes: %s", bytes.TrimSpace(said))
		}
		return response.Header.Get("ETag"), nil
	}
	has, err := call(http.MethodHead, nil)
	if err == nil && has != o.Digest {
		_, err = call(http.MethodPut, o.Table)
	}
	return err
}

func (n *Node) announce(ctx context.Context) {
	type place struct {
		index int
		own   netip.Addr
	}
	// Neither ends but with ctx.
	_ = watch.While(ctx, &n.wanted, func(wanted map[string]netip.Addr) bool { return len(wanted) > 0 }, func(ctx context.Context) error {
		return watch.Each(ctx, n.Link, func(l network.Link) place { return place{l.Index, l.Address.Addr()} }, func(ctx context.Context, p place) error {
			defer n.NamesHealth.Clear()
			for live := true; live; live = watch.Wait(ctx, 5*time.Second) {
				link, err := net.InterfaceByIndex(p.index)
				if err == nil {
					cleared := time.AfterFunc(5*time.Second, n.NamesHealth.Clear)
					err = (&names.Announcer{Wanted: &n.wanted, Taken: &n.taken}).Run(ctx, *link, p.own)
					cleared.Stop()
				}
				if err != nil && ctx.Err() == nil {
					n.NamesHealth.Set(health.Condition{
						Code: health.AddonFailing, Cause: "this node cannot answer for the Ingresses' names under .local: " + err.Error(),
						Remedy: "It is tried again. A pod with hostNetwork may have taken the UDP port 5353 for itself.",
					})
				}
			}
			return nil
		})
	})
}
