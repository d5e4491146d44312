package storage

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAFullPartitionErasesOnlyWhatIsShortOfRoomItself(t *testing.T) {
	disk := secondDisk(t, shop)
	n := boot(t, newPartition(t, blog), with(disk)).join(newWorld(shop, blog))
	full := Room{Bytes: 10 << 30}
	for _, c := range []struct {
		name, folder     string
		moveErr, poolErr error
		pool             Room
		want             bool
	}{
		{name: "a plain folder", folder: blog, moveErr: syscall.ENOSPC, pool: roomy, want: true},
		{name: "another failure", folder: blog, moveErr: syscall.EIO, pool: full},
		{name: "a roomy disk", folder: shop, moveErr: syscall.ENOSPC, pool: roomy},
		{name: "a missing disk", folder: shop, moveErr: syscall.ENOSPC, poolErr: os.ErrNotExist},
		{name: "a full disk", folder: shop, moveErr: syscall.ENOSPC, pool: full, want: true},
	} {
		n.Room = func(path string) (Room, error) {
			if strings.HasPrefix(path, disk.dir) {
				return c.pool, c.poolErr
			}
			return full, nil
		}
		if got := n.mustErase(folder{c.folder, live}, c.moveErr); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
