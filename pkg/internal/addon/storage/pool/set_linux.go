package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

// DataPartition is the ID of the pool in the file. A disk's has its UUID.
const DataPartition = "data"

const (
	checkPeriod = 5 * time.Second
	// nearlyFull is where btrfs begins to refuse writes.
	nearlyFull = 64 << 20
)

// Set is a machine's pools.
type Set struct {
	// File is the pool on the data partition. It is made for the first volume there.
	File string
	// Dir is where each is mounted, under its ID. It must not outlast a boot.
	Dir    string
	Config watch.View[config.Config]
	// Lacking is true while the node should have a volume that no mounted pool has.
	Lacking watch.View[bool]
	// Node returns the node's name, for remedies.
	Node               func() string
	Health, RoomHealth *health.Reporter

	mounted watch.Value[map[string]pool]
	orders  watch.Value[int]
	// groups are by the volumes' paths, as they were last measured.
	groups watch.Value[map[string]group]
	// attaching guards the next three, and all that mounts or formats.
	attaching sync.Mutex
	// listed are the pools of the disks in the seed, and trouble is what is wrong with one of those.
	listed      []string
	trouble     health.Condition
	attachedFor []config.Disk

	// accounts are by the IDs of groups. limiting is held to change one.
	accounts     sync.Map
	limiting     sync.Mutex
	sizing       sync.Mutex
	filling      gauge
	shrinkFailed time.Time
}

// Run works until ctx ends. The pools stay mounted, for the pods.
func (s *Set) Run(ctx context.Context) error {
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { s.keepFitting(ctx) })
	background.Go(func() { s.keepCounting(ctx) })
	background.Go(func() { s.keepAccounts(ctx) })
	for {
		_, configured := s.Config.Watch()
		_, lacked := s.Lacking.Watch()
		_, ordered := s.orders.Watch()
		s.Health.Set(cmp.Or(s.failed(), s.attachAll(ctx)))
		s.RoomHealth.Set(s.full())
		if !watch.Wait(ctx, checkPeriod, configured, lacked, ordered) {
			return nil
		}
	}
}

func (s *Set) keepCounting(ctx context.Context) {
	for watch.Wait(ctx, checkPeriod) {
		for _, p := range s.mounted.Get() {
			if err := p.recount(ctx); err != nil {
				slog.Debug("cannot count what the volumes hold", "error", err)
			}
		}
	}
}

// Changed is closed when a pool has been mounted.
func (s *Set) Changed() <-chan struct{} {
	_, changed := s.mounted.Watch()
	return changed
}

func (s *Set) add(id string, p pool) {
	all := map[string]pool{id: p}
	maps.Copy(all, s.mounted.Get())
	s.mounted.Set(all)
}

func (s *Set) attachAll(ctx context.Context) health.Condition {
	s.attaching.Lock()
	defer s.attaching.Unlock()
	var ofFile health.Condition
	if _, err := os.Stat(s.File); err == nil {
		if err := s.attachFile(ctx); err != nil {
			ofFile = unusable(fmt.Sprintf("cannot mount %s, so the pods of its volumes wait: %v", s.File, err), "It is tried again, and is not formatted. See `nodeinit logs "+s.Node()+" kernel`.")
		}
	}
	disks := s.Config.Get().Disks
	if lacking := s.Lacking.Get(); lacking || s.trouble.Code != "" || !slices.Equal(disks, s.attachedFor) {
		s.listed, s.trouble = s.attachDisks(ctx, disks, lacking)
		s.attachedFor = disks
	}
	return cmp.Or(ofFile, s.trouble)
}

func (s *Set) attachFile(ctx context.Context) error {
	if _, mounted := s.mounted.Get()[DataPartition]; mounted {
		return nil
	}
	p, err := s.mountFile(ctx)
	if err == nil {
		s.add(DataPartition, p)
	}
	return err
}

func (s *Set) failed() health.Condition {
	for id, p := range s.mounted.Get() {
		if _, err := os.Stat(p.device); err != nil || p.readOnly() {
			return unusable(fmt.Sprintf("%s has failed or was unplugged, so its volumes take no writes", s.describe(id)),
				"See `nodeinit logs "+s.Node()+" kernel`, check the disk, its cable and its power, and run `nodeinit node reboot "+s.Node()+"`.")
		}
	}
	return health.Condition{}
}

func (s *Set) full() health.Condition {
	pools := s.mounted.Get()
	for _, id := range slices.Sorted(maps.Keys(pools)) {
		if space, err := s.Room(pools[id].dir); err == nil && space.Free < nearlyFull {
			return health.Condition{
				Code: health.VolumesFull, Cause: fmt.Sprintf("%s (%s) has no more room for volumes, so writes fail in claims that are not yet full", s.describe(id), humanize.IBytes(uint64(space.Size))),
				Remedy: "`nodeinit volume list` shows what each holds. Delete files or claims, or give the machine a second disk under `disks`.",
			}
		}
	}
	return health.Condition{}
}

func (s *Set) describe(id string) string {
	if id == DataPartition {
		return "the data partition"
	}
	return "the disk " + s.mounted.Get()[id].device
}

// IDOf returns the pool that a path is in, whether that is mounted or not. It is empty for any other path.
func (s *Set) IDOf(path string) string {
	rest, inside := strings.CutPrefix(path, s.Dir+"/")
	if !inside {
		return ""
	}
	id, _, _ := strings.Cut(rest, "/")
	return id
}

// IsMounted reports whether the pool that a path is in is.
func (s *Set) IsMounted(path string) bool {
	_, mounted := s.mounted.Get()[s.IDOf(path)]
	return mounted
}

// Room returns the size of the disk or partition that a path in a pool is on, and what volumes can still take of it.
func (s *Set) Room(path string) (Space, error) {
	p, mounted := s.mounted.Get()[s.IDOf(path)]
	if !mounted {
		return Space{}, fs.ErrNotExist
	}
	inside, err := Measure(p.dir)
	if err != nil || s.IDOf(path) != DataPartition {
		return inside, err
	}
	partition, err := Measure(s.File)
	return Space{Size: partition.Size, Free: room(inside, partition)}, err
}

// Partition measures the data partition. What is free in its pool counts as free, since the pool gives that back.
func (s *Set) Partition() (Space, error) {
	partition, err := Measure(filepath.Dir(s.File))
	var file unix.Stat_t
	if p, mounted := s.mounted.Get()[DataPartition]; mounted && unix.Stat(s.File, &file) == nil {
		// The file's blocks count, and not the pool's size, which lags behind while it grows.
		if inside, err := Measure(p.dir); err == nil {
			partition.Free += max(0, file.Blocks*512-(inside.Size-inside.Free))
		}
	}
	return partition, err
}

// Disks measures the pools on second disks, by the names of their devices.
func (s *Set) Disks() map[string]Space {
	disks := map[string]Space{}
	for id, p := range s.mounted.Get() {
		if space, err := Measure(p.dir); err == nil && id != DataPartition {
			disks[filepath.Base(p.device)] = space
		}
	}
	return disks
}

// Volumes returns the paths of all that are in the mounted pools.
func (s *Set) Volumes() (paths []string) {
	for _, p := range s.mounted.Get() {
		found, _ := filepath.Glob(p.path(volumesDir, "*")) // The pattern is sound.
		paths = append(paths, found...)
	}
	slices.Sort(paths)
	return paths
}

// CopiesDirs returns, by its ID, a folder on each disk for the backups of other machines' volumes.
func (s *Set) CopiesDirs() map[string]string {
	dirs := map[string]string{}
	for id, p := range s.mounted.Get() {
		if id != DataPartition {
			dirs[id] = p.path(copiesDir)
		}
	}
	return dirs
}

// RoomForNew returns what a new volume could take.
func (s *Set) RoomForNew() int64 {
	s.attaching.Lock()
	defer s.attaching.Unlock()
	if len(s.attachedFor) > 0 {
		_, free := s.roomiest()
		return free
	}
	partition, _ := Measure(filepath.Dir(s.File)) // What cannot be measured has no room.
	var inside Space
	if p, mounted := s.mounted.Get()[DataPartition]; mounted {
		inside, _ = Measure(p.dir)
	}
	return room(inside, partition)
}

func (s *Set) roomiest() (best pool, free int64) {
	for _, id := range s.listed {
		p := s.mounted.Get()[id]
		if space, err := Measure(p.dir); err == nil && !p.readOnly() && space.Free >= free {
			best, free = p, space.Free
		}
	}
	return best, free
}

// forNew never falls back on the data partition while the seed names disks: on an SD card that would be a bad surprise.
func (s *Set) forNew(ctx context.Context) (pool, error) {
	s.attachAll(ctx)
	s.attaching.Lock()
	defer s.attaching.Unlock()
	if len(s.attachedFor) > 0 {
		if best, _ := s.roomiest(); best.dir != "" {
			return best, nil
		}
		return pool{}, errors.New(cmp.Or(s.trouble.Cause, s.failed().Cause, "no disk for volumes can be used"))
	}
	if _, err := os.Stat(s.File); errors.Is(err, fs.ErrNotExist) {
		if err := s.makeFile(ctx); err != nil {
			return pool{}, err
		}
	}
	if err := s.attachFile(ctx); err != nil {
		return pool{}, err
	}
	s.fit(ctx) // The first pod may look for free space at once.
	return s.mounted.Get()[DataPartition], nil
}
