package backup

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

const (
	// An upload gets this long, and more for its size at the slowest rate in bytes a second.
	uploadTimeout = 2 * time.Minute
	slowestUplink = 32 << 10
)

func (s *Scheduler) keepUploading(ctx context.Context, disk folder) {
	var settled entry
	var retry backoff
	for live := true; live; live = watch.Wait(ctx, s.poll()) {
		if !s.Voting() || !s.Leading() {
			retry = backoff{}
			s.report(&s.s3Trouble, health.Condition{})
			continue
		}
		// The other loop reports a folder that cannot be read.
		local, err := disk.list()
		if err != nil || len(local) == 0 || newest(local) == settled || retry.waiting() {
			continue
		}
		if err = s.upload(ctx, disk, newest(local)); err == nil {
			settled = newest(local)
		}
		if ctx.Err() == nil {
			retry.note(err, s.Policy.Every)
			s.report(&s.s3Trouble, s3Condition(*s.Policy.S3, err))
		}
	}
}

// upload brings the bucket up to date with a backup. It is safe to repeat after any failure.
func (s *Scheduler) upload(ctx context.Context, disk folder, own entry) error {
	file, err := os.Open(disk.path(own))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if s.remote == nil {
		client, err := OpenBucket(*s.Policy.S3, s.Proxy)
		if err != nil {
			return err
		}
		s.remote = client
	}
	ctx, cancel := context.WithTimeout(ctx, uploadTimeout+time.Duration(info.Size()/slowestUplink)*time.Second)
	defer cancel()

	files, err := s.remote.Files(ctx, s.Cluster+"-")
	if err != nil {
		return fmt.Errorf("listing: %w", err)
	}
	stored := entries(s.Cluster, namesOf(files))
	if shouldUpload(own, s.takenAsLeader.Get() == own.name(), stored, s.Policy.Every) {
		// Each voter counts for itself, so the bucket has a sequence of its own.
		own.sequence = newest(stored).sequence + 1
		if err := s.remote.Put(ctx, own.name(), file, info.Size()); err != nil {
			return fmt.Errorf("uploading: %w", err)
		}
		slog.Info("uploaded a backup", "bucket", s.Policy.S3.Bucket, "object", s.Policy.S3.Prefix+own.name())
		stored = append(stored, own)
	}
	for _, old := range expired(stored, s.Policy.Keep) {
		if err := s.remote.Delete(ctx, old.name()); err != nil {
			return fmt.Errorf("deleting an old backup: %w", err)
		}
	}
	return nil
}
