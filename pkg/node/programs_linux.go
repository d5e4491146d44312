package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/edge/cache"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/installer"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/podstop"
	"github.com/nodeinit/nodeinit/pkg/internal/status/notice"
)

// RunEtcd runs the node's etcd member, as the daemon has configured it. It has a
// process of its own because etcd exits from its goroutines on a bad disk.
func RunEtcd(ctx context.Context) error {
	logToJournal()
	return datastore.Serve(ctx)
}

// RunCache runs an edge node's cache of the Kubernetes API, from the file in which the daemon has configured it.
func RunCache(ctx context.Context, path string) error {
	logToJournal()
	config, err := fromDaemon[component.CacheConfig](path, component.CacheFormat)
	if err != nil {
		return err
	}
	return cache.Run(ctx, config)
}

func fromDaemon[Config component.AddonsConfig | component.CacheConfig](path string, format int) (Config, error) {
	config, found, err := state.File[Config]{Path: path, Format: format}.Load()
	if !found {
		err = errors.Join(fmt.Errorf("cannot read %q: this command is started by the daemon on a node", path), err)
	}
	return config, err
}

// NotePods runs before the kubelet stops.
func NotePods(ctx context.Context) error { return podstop.Note(ctx) }

// StopPods runs after the kubelet has stopped, when the machine is shut down.
func StopPods(ctx context.Context) error {
	logToJournal()
	return podstop.Stop(ctx, component.ContainerdSocket, podstop.ShutdownGrace)
}

// StopMirrors runs after the pods have stopped.
func StopMirrors(ctx context.Context) error {
	logToJournal()
	return mirror.Stop(ctx)
}

// Install is what an installer runs instead of the daemon.
func Install(ctx context.Context) error {
	return installer.Run(ctx, notice.StoreOnBootDisk)
}
