package storage

import (
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
)

// roomIn returns what measures the room for a volume, which may be in a pool or a plain folder.
func roomIn(pools *pool.Set) func(path string) (Room, error) {
	return func(path string) (Room, error) {
		if pools.IDOf(path) != "" {
			space, err := pools.Room(path)
			return Room{FreeBytes: uint64(space.Free), Bytes: uint64(space.Size)}, err
		}
		var stat unix.Statfs_t
		err := unix.Statfs(path, &stat)
		block := uint64(stat.Frsize)
		return Room{FreeBytes: stat.Bavail * block, Bytes: stat.Blocks * block, FreeInodes: stat.Ffree, Inodes: stat.Files}, err
	}
}
