package backup

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// ClusterScheduler runs the backup schedule of the cluster that the node is in.
type ClusterScheduler struct {
	Dir    string
	Config watch.View[config.Config]
	Take   func(context.Context, io.Writer) error
	Self   watch.View[wire.Report]
	Etcd   watch.View[datastore.Status]
	Health *health.Reporter

	takenAt watch.Value[time.Time]
}

var (
	ageMetric    = metrics.NewGauge("backup_age_seconds", "The age of this voter's newest backup of the cluster's objects.")
	periodMetric = metrics.NewGauge("backup_period_seconds", "How often backups are due, or 0 if they are off.")
)

// Metrics is a metrics.Source.
func (a *ClusterScheduler) Metrics(out *metrics.Scrape) {
	out.Set(periodMetric, max(0, a.Config.Get().Backup.Every.Seconds()))
	if at := a.takenAt.Get(); !at.IsZero() {
		out.Set(ageMetric, time.Since(at).Seconds())
	}
}

// KeepOne takes the backup that precedes an upgrade. It has a folder of its own, where the schedule does not rotate it out.
func (a *ClusterScheduler) KeepOne(ctx context.Context) (string, error) {
	return Keep(filepath.Join(a.Dir, "upgrades"), a.Config.Get().Cluster+"-"+a.Self.Get().ClusterID, func(to io.Writer) error { return a.Take(ctx, to) })
}

// Run names backups after the cluster's ID too. Machines that found an empty
// cluster after a disaster must not rotate out the backups of the one they replace.
func (a *ClusterScheduler) Run(ctx context.Context) error {
	clusterID := func(r wire.Report) string { return r.ClusterID }
	return watch.Each(ctx, a.Self, clusterID, func(ctx context.Context, id string) error {
		// A schedule is kept on disk, so it can be begun again at each change.
		policy := func(c config.Config) string {
			return fmt.Sprint(c.Backup.Every, c.Backup.Keep, outbound.ProxyOf(c), bucketOf(c.Backup.S3))
		}
		return watch.Each(ctx, a.Config, policy, func(ctx context.Context, _ string) error {
			c := a.Config.Get()
			return (&Scheduler{
				Dir: a.Dir, Policy: c.Backup, Cluster: c.Cluster + "-" + id, Take: a.Take, Health: a.Health, TakenAt: &a.takenAt,
				Proxy:   outbound.ProxyOf(c),
				Voting:  func() bool { etcd := a.Etcd.Get(); return etcd.Up() && !etcd.Learner },
				Leading: func() bool { return a.Self.Get().Leads },
			}).Run(ctx)
		})
	})
}

// bucketOf spells out the keys too, which fmt would hide.
func bucketOf(s3 *config.S3) string {
	if s3 == nil {
		return ""
	}
	return fmt.Sprint(*s3, string(s3.AccessKey), " ", string(s3.SecretKey))
}
