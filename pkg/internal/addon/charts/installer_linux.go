package charts

import (
	"context"
	"fmt"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

// handOver is longer than the last leader's Helm takes to end.
const handOver = 2 * stopWithin

// releases is the Kubernetes API.
type releases interface {
	ReleaseRecords(ctx context.Context, namespace, release string) ([]metav1.PartialObjectMetadata, error)
	ReleaseRecord(ctx context.Context, record metav1.ObjectMeta) ([]byte, error)
	SetReleaseRecord(ctx context.Context, record metav1.ObjectMeta, status string, data []byte) error
	DeleteReleaseRecord(ctx context.Context, record metav1.ObjectMeta) error
	KeepReleaseData(ctx context.Context, namespace, release string) error
}

// installer carries out plans.
type installer struct {
	api        releases
	helm       helm
	kubeconfig []byte
	salt       string
}

func (i installer) history(ctx context.Context, chart config.Chart) ([]revision, error) {
	records, err := i.api.ReleaseRecords(ctx, chart.Namespace, chart.Name)
	return historyOf(records), err
}

// converge runs Helm only if the release is behind its entry.
func (i installer) converge(ctx context.Context, c config.Config, chart config.Chart) error {
	history, err := i.history(ctx, chart)
	if err == nil && len(history) > 0 && history[0].pending() && history[0].ours() {
		watch.Wait(ctx, handOver)
		history, err = i.history(ctx, chart)
	}
	if err != nil {
		return fmt.Errorf("read the release: %w", err)
	}
	entry := digestOf(chart, i.salt)
	p, err := choosePlan(history, entry, chart.Adopt)
	if err != nil || p.number == 0 {
		return err
	}
	if chart.Version, err = i.version(ctx, chart, p); err != nil {
		return err
	}
	job, err := i.helm.begin(ctx, c, chart, i.kubeconfig)
	if err != nil {
		return err
	}
	defer job.end()
	// The release stays as it is for as long as the chart cannot be had.
	archive, err := job.fetch(ctx)
	if err == nil {
		err = i.prepare(ctx, chart, p)
	}
	if err == nil {
		err = job.upgrade(ctx, archive, fmt.Sprintf("%s=%s,%s=%d", entryLabel, entry, revisionLabel, p.number))
	}
	if err == nil {
		slog.Info("installed a chart of the seed", "release", chart.Release(), "revision", p.number)
	}
	return err
}

func (i installer) version(ctx context.Context, chart config.Chart, p plan) (string, error) {
	if p.installed == nil {
		return chart.Version, nil
	}
	data, err := i.api.ReleaseRecord(ctx, p.installed.record)
	if err != nil {
		return "", fmt.Errorf("read the release: %w", err)
	}
	installed, err := chartOf(data)
	return chooseVersion(chart, installed), err
}

func (i installer) prepare(ctx context.Context, chart config.Chart, p plan) error {
	for _, r := range p.forget {
		if err := i.api.DeleteReleaseRecord(ctx, r.record); err != nil {
			return fmt.Errorf("forget the install that failed: %w", err)
		}
	}
	if p.abandon != nil {
		data, err := i.api.ReleaseRecord(ctx, p.abandon.record)
		if err == nil {
			data, err = asFailed(data)
		}
		if err == nil {
			err = i.api.SetReleaseRecord(ctx, p.abandon.record, "failed", data)
		}
		if err != nil {
			return fmt.Errorf("end the upgrade that was cut short: %w", err)
		}
	}
	if p.number == 1 {
		return nil
	}
	return i.api.KeepReleaseData(ctx, chart.Namespace, chart.Name)
}
