//go:build bench && linux

package bench

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

var (
	imageSize      = figure{name: "compressedImage", unit: "MB", atMost: 320}
	kernelToDaemon = figure{name: "kernelToDaemon", unit: "s"}
)

func TestImageSize(t *testing.T) {
	file, err := os.Stat(labtest.Need(t, "NODEINIT_IMAGE") + ".xz")
	labtest.Must(t, err)
	record(t, imageSize, ours, float64(file.Size())/megabyte)
}

// Without a seed the daemon starts nothing else. The first boot also formats the data partition.
func TestBoot(t *testing.T) {
	c := labtest.Up(t, "qemu", labtest.NoSeed())
	for run := range *runs {
		if run > 0 {
			c.Exec("n1", "sync")
			c.Off("n1")
			c.On(lab.SameAddress, "n1")
		}
		since, err := strconv.ParseInt(c.WaitExec("n1", "systemctl is-active -q nodeinit && systemctl show nodeinit -P ActiveEnterTimestampMonotonic"), 10, 64)
		labtest.Must(t, err)
		record(t, kernelToDaemon, ours, (time.Duration(since) * time.Microsecond).Seconds())
		if run == *runs-1 {
			t.Log(c.Exec("n1", "sh", "-c", "systemd-analyze; systemd-analyze critical-chain nodeinit.service || true"))
		}
	}
}
