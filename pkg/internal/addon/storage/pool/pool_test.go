package pool

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/blockdev"
)

const mib, gib = 1 << 20, 1 << 30

// card is a data partition, with the bytes that volumes and all else hold of it.
type card struct{ size, file, volumes, others int64 }

func (c *card) spaces() (pool, partition Space) {
	return Space{c.file, c.file - c.volumes}, Space{c.size, c.size - c.file - c.others}
}

func (c *card) settle(t *testing.T) {
	for range 1000 {
		pool, partition := c.spaces()
		next := nextSize(pool, partition, 0)
		if next == c.file {
			return
		}
		if next < c.volumes || next > c.file && c.size-next-c.others < (Space{Size: c.size}).floor() {
			t.Fatalf("%+v goes to %d MiB", c, next/mib)
		}
		c.file = next
	}
	t.Fatalf("%+v never comes to rest", c)
}

func TestEitherSideCanTakeNearlyAllOfThePartition(t *testing.T) {
	for _, size := range []int64{gib, 12 * gib, 500 * gib} {
		c := &card{size: size, file: leastSize}
		floor := Space{Size: size}.floor()
		for c.settle(t); c.file-c.volumes >= leastStep; c.settle(t) {
			c.volumes += max((c.file-c.volumes)/2, leastStep)
		}
		if c.volumes < size-floor-2*leastStep {
			t.Errorf("volumes get %d of %d MiB", c.volumes/mib, size/mib)
		}
		c.volumes = 0
		for c.settle(t); c.size-c.file-c.others >= leastStep; c.settle(t) {
			c.others += max((c.size-c.file-c.others)/2, leastStep)
		}
		if c.file > leastSize+4*leastStep {
			t.Errorf("of %d MiB, an empty pool keeps %d from images and logs", size/mib, c.file/mib)
		}
	}
}

func TestAClaimOnALargeDiskTakesLittleOfIt(t *testing.T) {
	c := &card{size: 500 * gib, file: leastSize, volumes: 100 * mib}
	if c.settle(t); c.file < 3*gib || c.file > 5*gib {
		t.Errorf("the file has %d MiB", c.file/mib)
	}
}

func TestABurstGetsItsRoomInOneStepAndGivesItBack(t *testing.T) {
	c, began := &card{size: 8 * gib, file: leastSize}, time.Now()
	c.settle(t)
	var g gauge
	look := func(after time.Duration) {
		pool, partition := c.spaces()
		g = g.after(pool, began.Add(after))
		c.file = nextSize(pool, partition, g.burst)
	}
	look(0)
	c.volumes = 500 * mib
	if look(time.Second / 2); c.file < 7*gib {
		t.Errorf("at 1 GB/s the file has %d MiB", c.file/mib)
	}
	if look(10 * time.Second); c.file < 7*gib {
		t.Error("a short pause ends the burst")
	}
	if look(time.Minute); c.file >= 7*gib {
		t.Error("it keeps the room")
	}
}

func TestAnEntryMeansExactlyOneDisk(t *testing.T) {
	disks := []blockdev.Device{
		{Name: "/dev/sda", Serial: "S4EV01", WWN: "0x5002538E", Model: "Samsung SSD 870"},
		{Name: "/dev/sdb", Serial: "S4EV02", Model: "Samsung SSD 870"},
		{Name: "/dev/vda"},
	}
	for match, want := range map[config.DiskMatch]string{
		{Serial: "s4ev02"}: "/dev/sdb",
		{WWN: "5002538e"}:  "/dev/sda",
		{Model: "Samsung_SSD_870", Serial: "S4EV01"}: "/dev/sda",
		{Model: "Samsung SSD 870"}:                   string(health.DiskUnusable),
		{Serial: "S4EV"}:                             string(health.DiskMissing),
		{}:                                           string(health.DiskMissing),
	} {
		if disk, problem := choose(match, disks); disk.Name+string(problem.Code) != want {
			t.Errorf("%s: got %q, %+v", match, disk.Name, problem)
		} else if problem.Code != "" && !strings.Contains(problem.Cause, "S4EV02") {
			t.Errorf("%s: the cause does not list the disks: %s", match, problem.Cause)
		}
	}
}
