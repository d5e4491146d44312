package controlplane

import (
	"context"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

// monitorPeriod is part of every failover: the VIP moves only once this has seen the election.
const monitorPeriod = 200 * time.Millisecond

// Monitor follows the status of the node's own etcd.
type Monitor struct {
	Store *datastore.Client
	Self  *watch.Value[peer.Report]
	// Etcd is the result.
	Etcd *watch.Value[datastore.Status]
}

// Run polls for as long as the node has a seat.
func (m *Monitor) Run(ctx context.Context) error {
	seated := func(r peer.Report) bool { return r.Seat.PeerName != "" }
	return watch.While(ctx, m.Self, seated, func(ctx context.Context) error {
		defer m.Etcd.Set(datastore.Status{})
		for ok := true; ok; ok = watch.Wait(ctx, monitorPeriod) {
			asking, cancel := context.WithTimeout(ctx, 2*time.Second)
			status, _ := m.Store.Status(asking) // No answer is the zero status.
			cancel()
			m.Etcd.Set(status)
		}
		return nil
	})
}
