//go:build qemu && linux

package qemu

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/test/labtest"
)

// QEMU has no Pi firmware, so the test does its part: it takes U-Boot and the device tree from the FAT partition.
func TestAPi3StartsGRUBWhichCountsTheTry(t *testing.T) {
	dir := t.TempDir()
	run := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Stderr = dir, t.Output()
		output, err := cmd.Output()
		labtest.Must(t, err)
		return string(output)
	}
	run("cp", "--sparse=always", filepath.Join(filepath.Dir(labtest.Need(t, "NODEINIT_IMAGE")), "nodeinit-arm64.raw"), "card")
	partition := func(number int, flags ...string) string {
		var disk struct {
			PartitionTable struct{ Partitions []struct{ Start int64 } }
		}
		labtest.Must(t, json.Unmarshal([]byte(run(append([]string{"sfdisk", "--json", "card"}, flags...)...)), &disk))
		return fmt.Sprintf("card@@%d", disk.PartitionTable.Partitions[number-1].Start*512)
	}
	// The firmware knows only the MBR.
	fat, efi := partition(1, "--label-nested=dos"), partition(6)
	_, loader, _ := strings.Cut(run("mtype", "-i", fat, "::config.txt"), "\nkernel=")
	loader, _, _ = strings.Cut(loader, "\n")
	run("mcopy", "-i", fat, "::"+loader, "::bcm2837-rpi-3-b.dtb", ".")
	labtest.Contains(t, "the counter as flashed", run("mtype", "-i", efi, "::grub/grubenv"), "a_tries=3")

	ctx, powerOff := context.WithTimeout(t.Context(), 10*time.Minute)
	defer powerOff()
	pi := exec.CommandContext(ctx, "qemu-system-aarch64", "-nodefaults", "-display", "none", "-machine", "raspi3b",
		"-kernel", loader, "-dtb", "bcm2837-rpi-3-b.dtb", "-drive", "if=sd,format=raw,file=card", "-serial", "null", "-serial", "stdio")
	pi.Dir, pi.Stderr = dir, t.Output()
	serial, err := pi.StdoutPipe()
	labtest.Must(t, err)
	labtest.Must(t, pi.Start())
	const counted = "nodeinit: booting slot a, 2 more tries"
	var console strings.Builder
	for lines := bufio.NewScanner(serial); !strings.Contains(console.String(), counted) && lines.Scan(); {
		console.WriteString(lines.Text() + "\n")
	}
	powerOff()
	_ = pi.Wait() // It ends by being killed.
	labtest.Contains(t, "the console", console.String(), "Booting bootflow")
	labtest.Contains(t, "the console", console.String(), counted)
	labtest.Contains(t, "the counter", run("mtype", "-i", efi, "::grub/grubenv"), "a_tries=2")
}
