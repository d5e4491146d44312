package pressure

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

const (
	dataDir       = "/var"
	homeDir       = "/var/lib/nodeinit"
	containerdDir = "/var/lib/containerd"
	podsDir       = "/var/lib/kubelet/pods"
	podLogsDir    = "/var/log/pods"
	// containerdTimeout keeps a containerd that the full disk has stalled from holding up the count.
	containerdTimeout = 15 * time.Second
)

func measure(dir string) (disk, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return disk{}, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	bytes := func(blocks uint64) int64 { return int64(blocks * uint64(stat.Frsize)) }
	return disk{
		size:      amount{bytes(stat.Blocks), int64(stat.Files)},
		available: amount{bytes(stat.Bavail), int64(stat.Ffree)},
		freeBytes: bytes(stat.Bfree),
	}, nil
}

// owners says whose each folder is, with all below it.
type owners map[string]user

// findOwners reads the names of folders, so it needs no API server. The root stands for "/".
func findOwners(root, backupDir string) owners {
	found := owners{}
	for _, parent := range []string{"/var", "/var/lib", "/var/log", "/var/host", "/var/opt", "/var/home"} {
		for _, name := range namesIn(root + parent) {
			found[root+parent+"/"+name] = user{kind: folder, name: parent + "/" + name}
		}
	}
	for _, dir := range []string{"/var/lib", homeDir, "/var/lib/kubelet", "/var/log", "/var/log/journal", podLogsDir} {
		found[root+dir] = user{kind: system}
	}
	for _, pattern := range []string{"/*.aside-*", "/node/*.aside-*"} {
		paths, _ := filepath.Glob(root + homeDir + pattern) // The pattern is sound.
		for _, path := range paths {
			found[path] = user{kind: folder, name: strings.TrimPrefix(path, root)}
		}
	}
	found[root+containerdDir], found[root+backupDir] = user{kind: images}, user{kind: backups}
	found[root+cluster.PoolFile] = user{kind: volumes}
	for _, name := range namesIn(root + cluster.VolumesDir) {
		if parts := strings.Split(name, "_"); len(parts) == 3 {
			found[filepath.Join(root, cluster.VolumesDir, name)] = user{kind: claim, namespace: parts[1], name: parts[2]}
		}
	}
	for _, name := range namesIn(root + podLogsDir) {
		if parts := strings.Split(name, "_"); len(parts) == 3 {
			pod := user{kind: scratch, namespace: parts[0], name: parts[1], uid: parts[2]}
			found[filepath.Join(root, podLogsDir, name)], found[filepath.Join(root, podsDir, pod.uid)] = pod, pod
		}
	}
	return found
}

// addHostPath counts a folder that a pod mounts on its own, so that its neighbours are not blamed for it.
func (o owners) addHostPath(path string) {
	for dir := path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if owner, known := o[dir]; known {
			if owner.kind == folder {
				o[path] = user{kind: folder, name: path}
			}
			return
		}
	}
}

func namesIn(dir string) []string {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	// A pod may have put millions there.
	names, _ := folder.Readdirnames(10000)
	return names
}

// addLayers gives each container's writable layer to its pod. One that it misses counts as an image.
func (o owners) addLayers(ctx context.Context, socket string) error {
	ctx, cancel := context.WithTimeout(ctx, containerdTimeout)
	defer cancel()
	client, err := containerd.New(socket, containerd.WithDefaultNamespace("k8s.io"))
	if err != nil {
		return err
	}
	defer client.Close()
	containers, err := client.ContainerService().List(ctx)
	for _, c := range containers {
		const label = "io.kubernetes.pod."
		pod := user{kind: scratch, namespace: c.Labels[label+"namespace"], name: c.Labels[label+"name"], uid: c.Labels[label+"uid"]}
		mounts, _ := client.SnapshotService(c.Snapshotter).Mounts(ctx, c.SnapshotKey) // It may have gone since.
		for _, mount := range mounts {
			for _, option := range mount.Options {
				if dir, isLayer := strings.CutPrefix(option, "upperdir="); isLayer && pod.uid != "" {
					o[dir] = pod
				}
			}
		}
	}
	return err
}

// count adds what is in dir to held. It enters no mount: a volume is also mounted among its pod's files, and a server may hang.
// It passes over what cannot be read, since files come and go.
func (o owners) count(ctx context.Context, dir string, owner user, held usage) {
	folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer folder.Close()
	for ctx.Err() == nil {
		names, err := folder.Readdirnames(256)
		if err != nil {
			return
		}
		for _, name := range names {
			var stat unix.Statx_t
			const flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
			if unix.Statx(int(folder.Fd()), name, flags, unix.STATX_TYPE|unix.STATX_BLOCKS, &stat) != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
				continue
			}
			path := dir + "/" + name
			whose, known := o[path]
			if !known {
				whose = owner
			}
			held[whose] = amount{held[whose].bytes + 512*int64(stat.Blocks), held[whose].inodes + 1}
			if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
				o.count(ctx, path, whose, held)
			}
		}
	}
}
