package seed_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	seedPartition = "mkfs.vfat -C -n NODEINIT $OUT 128; mcopy -i $OUT * ::"
	otherCluster  = "nodeinit: {cluster: other, token: " + token + "}"
	seedFolder    = "var/lib/cloud/seed/nocloud/"
)

// machine returns a root with the given files, and devices that hold no seed.
func machine(t *testing.T, files texts) string {
	t.Helper()
	root := folder(t, files)
	attach(t, root, "sda", "", image(t, nil, "truncate -s 1M $OUT"))
	attach(t, root, "sdb", "", image(t, texts{"user-data": otherCluster}, "genisoimage -quiet -V holiday -J -o $OUT ."))
	attach(t, root, "nbd0", "", image(t, texts{"user-data": otherCluster}, isoScript))
	write(t, filepath.Join(root, "sys/class/block/no-node/size"), []byte("8\n"))
	write(t, filepath.Join(root, "sys/class/block/sr9/size"), []byte("2097151\n"))
	write(t, filepath.Join(root, "dev/sr9"), nil)
	return root
}

func attach(t *testing.T, root, device, partitionName, imagePath string) {
	t.Helper()
	class := filepath.Join(root, "sys/class/block", device)
	write(t, filepath.Join(class, "size"), []byte("256\n"))
	write(t, filepath.Join(class, "uevent"), []byte("DEVNAME="+device+"\nPARTNAME="+partitionName+"\n"))
	write(t, filepath.Join(root, "dev", device), read(t, imagePath))
}

func TestFindsASeedThatArrivesLate(t *testing.T) {
	for name, c := range map[string]struct{ partition, script string }{
		"ISO":                   {"", isoScript},
		"FAT":                   {"", fatScript},
		"FAT32":                 {"", "mkfs.vfat -C -F 32 -n cidata $OUT 40000; mcopy -i $OUT * ::"},
		"renamed by Windows":    {"", fatScript + "; printf 'NO NAME    ' | dd of=$OUT bs=1 seek=43 conv=notrunc"},
		"by its label":          {"", seedPartition},
		"by its partition name": {"nodeinit-seed", "mkfs.vfat -C -n OTHER $OUT 128; mcopy -i $OUT * ::"},
	} {
		t.Run(name, func(t *testing.T) {
			root := machine(t, nil)
			if _, err := seed.FindIn(root); !errors.Is(err, seed.ErrNotFound) {
				t.Fatalf("got %v, want no seed", err)
			}
			attach(t, root, "vdb", c.partition, image(t, texts{"user-data": clean}, c.script))
			got, err := seed.FindIn(root)
			expectClean(t, got, err)
		})
	}
}

func TestCidataComesFirstAndTheFolderLast(t *testing.T) {
	root := machine(t, texts{seedFolder + "user-data": otherCluster})
	expectSource := func(want string) {
		t.Helper()
		if got, err := seed.FindIn(root); err != nil || got.Source != filepath.Join(root, want) {
			t.Errorf("got %+v, %v, want the seed in %s", got, err, want)
		}
	}
	expectSource(seedFolder)
	attach(t, root, "sda1", "", image(t, texts{"user-data": otherCluster}, seedPartition))
	expectSource("dev/sda1")
	attach(t, root, "sr0", "", image(t, texts{"user-data": clean}, isoScript))
	expectSource("dev/sr0")
}

func TestSourceWithoutABlockCombinesWithTheNext(t *testing.T) {
	root := machine(t, nil)
	attach(t, root, "sr0", "", image(t, texts{"user-data": host}, isoScript))
	if _, err := seed.FindIn(root); !errors.Is(err, seed.ErrNotFound) || !strings.Contains(err.Error(), "sr0:user-data") {
		t.Errorf("got %v, want no seed and the file that was read", err)
	}
	attach(t, root, "sda1", "", image(t, texts{"nodeinit.yaml": bareBlock, "user-data": "hostname: loses"}, seedPartition))
	got, err := seed.FindIn(root)
	expectClean(t, got, err)
}

func TestBrokenSourceIsNotPassedOver(t *testing.T) {
	root := machine(t, texts{seedFolder + "user-data": clean})
	attach(t, root, "sr0", "", image(t, texts{"user-data": "nodeinit: ["}, isoScript))
	_, err := seed.FindIn(root)
	expectError(t, err, "sr0:user-data:1: not valid YAML")
}

func TestBootHints(t *testing.T) {
	nameless := block + "ssh_authorized_keys: [" + key + "]"
	for _, files := range []texts{
		{"proc/cmdline": `ro ds=nocloud\;i=1\;h=pi-a quiet`, seedFolder + "user-data": nameless},
		{"proc/cmdline": "ds=nocloud;h=loses", seedFolder + "user-data": clean},
		{"sys/class/dmi/id/product_serial": "ds=nocloud;s=file:///var/mine/;h=pi-a\n", "var/mine/user-data": nameless},
	} {
		got, err := seed.FindIn(folder(t, files))
		expectClean(t, got, err)
	}
	_, err := seed.FindIn(folder(t, texts{"proc/cmdline": "ds=nocloud;s=http://seed.invalid/"}))
	expectError(t, err, "is not fetched")
}
