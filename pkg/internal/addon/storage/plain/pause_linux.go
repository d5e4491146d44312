package plain

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/errdefs"
	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
)

const resumeTimeout = 30 * time.Second

// pausedFile lists the containers before they are paused, so that the next daemon resumes them if this one is killed.
func (r *Reader) pausedFile() string { return filepath.Join(r.Dir, "paused") }

func (r *Reader) connect() (*containerd.Client, error) {
	return containerd.New(r.Socket, containerd.WithDefaultNamespace("k8s.io"))
}

// pause freezes every container that has the folder, or a part of it, mounted.
func (r *Reader) pause(ctx context.Context, path string) error {
	// The kubelet mounts it among a pod's own files first, unless it is a hostPath volume.
	ofPods, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return !strings.Contains(m.Root+"/", "/"+filepath.Base(path)+"/"), false
	})
	if err != nil {
		return err
	}
	uses := func(m specs.Mount) bool {
		return strings.HasPrefix(m.Source+"/", path+"/") || slices.ContainsFunc(ofPods, func(known *mountinfo.Info) bool { return known.Mountpoint == m.Source })
	}
	client, err := r.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	containers, err := client.Containers(ctx)
	if err != nil {
		return err
	}
	var ids []string
	for _, container := range containers {
		if spec, err := container.Spec(ctx); err != nil || !slices.ContainsFunc(spec.Mounts, uses) {
			continue
		}
		task, err := container.Task(ctx, nil)
		if err != nil {
			continue // It has ended.
		}
		ids = append(ids, container.ID())
		if err := os.WriteFile(r.pausedFile(), []byte(strings.Join(ids, "\n")), 0o600); err != nil {
			return err
		}
		if err := task.Pause(ctx); err != nil {
			slog.Debug("cannot pause a container", "error", err) // If it writes, the pass fails.
		}
	}
	return nil
}

func (r *Reader) resume(ctx context.Context) {
	ids, err := os.ReadFile(r.pausedFile())
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resumeTimeout)
	defer cancel()
	client, err := r.connect()
	if err == nil {
		defer client.Close()
		for id := range strings.FieldsSeq(string(ids)) {
			err = errors.Join(err, resume(ctx, client, id))
		}
	}
	if err != nil {
		slog.Warn("cannot resume a container after a backup; delete its pod if it hangs", "error", err)
		return
	}
	_ = os.Remove(r.pausedFile()) // Resuming again does no harm.
}

func resume(ctx context.Context, client *containerd.Client, id string) error {
	container, err := client.LoadContainer(ctx, id)
	var task containerd.Task
	if err == nil {
		task, err = container.Task(ctx, nil)
	}
	var status containerd.Status
	if err == nil {
		status, err = task.Status(ctx)
	}
	if err == nil && (status.Status == containerd.Paused || status.Status == containerd.Pausing) {
		err = task.Resume(ctx)
	}
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}
