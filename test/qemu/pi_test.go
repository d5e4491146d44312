//go:build qemu && linux

package qemu

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/test/labtest"
)

// card is a copy of an image, in a folder where the test's programs run.
type card struct {
	t   *testing.T
	dir string
}

func copyCard(t *testing.T, image string) card {
	c := card{t, t.TempDir()}
	c.run("cp", "--sparse=always", image, "card")
	return c
}

func (c card) run(args ...string) string {
	c.t.Helper()
	cmd := exec.CommandContext(c.t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Stderr = c.dir, c.t.Output()
	output, err := cmd.Output()
	labtest.Must(c.t, err)
	return strings.TrimSpace(string(output))
}

// start returns the offset of a partition.
func (c card) start(number int, flags ...string) int64 {
	var disk struct {
		PartitionTable struct{ Partitions []struct{ Start int64 } }
	}
	labtest.Must(c.t, json.Unmarshal([]byte(c.run(append([]string{"sfdisk", "--json", "card"}, flags...)...)), &disk))
	return disk.PartitionTable.Partitions[number-1].Start * 512
}

// takeBootFiles does as a Pi's firmware, which knows only the MBR. It returns the name of the program to start.
func (c card) takeBootFiles() (loader string) {
	c.run("mcopy", "-s", "-i", fmt.Sprint("card@@", c.start(1, "--label-nested=dos")), "::*", ".")
	_, loader, _ = strings.Cut(c.run("cat", "config.txt"), "\nkernel=")
	loader, _, _ = strings.Cut(loader, "\n")
	return loader
}

// boot returns the console up to a line. A HAT types on the serial line all the while.
func (c card) boot(loader, until string) string {
	ctx, powerOff := context.WithTimeout(c.t.Context(), 10*time.Minute)
	defer powerOff()
	pi := exec.CommandContext(ctx, "qemu-system-aarch64", "-nodefaults", "-display", "none", "-machine", "raspi3b",
		"-kernel", loader, "-dtb", "bcm2837-rpi-3-b.dtb", "-drive", "if=sd,format=raw,file=card", "-serial", "null", "-serial", "stdio")
	pi.Dir, pi.Stderr, pi.Stdin = c.dir, c.t.Output(), strings.NewReader(strings.Repeat("$GPGGA,\r\n", 2000))
	serial, err := pi.StdoutPipe()
	labtest.Must(c.t, err)
	labtest.Must(c.t, pi.Start())
	var console strings.Builder
	for lines := bufio.NewScanner(serial); !strings.Contains(console.String(), until) && lines.Scan(); {
		console.WriteString(lines.Text() + "\n")
	}
	powerOff()
	_ = pi.Wait() // It ends by being killed.
	return console.String()
}

// QEMU has no Pi firmware, so the test does its part. The Pi 5 has the same U-Boot, shim and GRUB.
func TestAPi3StartsGRUBWhichGoesBackFromAFailedTrial(t *testing.T) {
	c := copyCard(t, labtest.Need(t, "NODEINIT_BACKPORTS"))
	loader, efi := c.takeBootFiles(), fmt.Sprint("card@@", c.start(6))
	trial := "# GRUB Environment Block\norder=b a\na_tries=3\nb_tries=1\ntrial=b\n"
	labtest.Must(t, os.WriteFile(filepath.Join(c.dir, "grubenv"), []byte(trial+strings.Repeat("#", 1024-len(trial))), 0o600))
	c.run("mcopy", "-o", "-i", efi, "grubenv", "::grub/grubenv")

	// Slot b is empty, so GRUB goes on at once.
	labtest.Contains(t, "the first boot", c.boot(loader, "booting slot a"), "booting slot b, 0 more tries")
	second := c.boot(loader, "booting slot")
	labtest.Contains(t, "the second boot", second, "booting slot a, 1 more tries")
	labtest.Contains(t, "the counters", c.run("mtype", "-i", efi, "::grub/grubenv"), "a_tries=1\nb_tries=0")
}

func TestTheBackportsKernelJoinsOnARMUnderSecureBoot(t *testing.T) {
	c := upWithOneVoter(t)
	vm := c.Add("qemu:arm64:secure", labtest.Image(labtest.Need(t, "NODEINIT_BACKPORTS")), labtest.Set("role=worker"))[0]
	labtest.Contains(t, "the lockdown", c.Exec(vm, "cat", "/sys/kernel/security/lockdown"), "[integrity]")
	labtest.Contains(t, "the kernel", c.Exec(vm, "cat", "/proc/version"), "~bpo")
	labtest.Contains(t, "the console", consoleOf(t, c, vm), "--- nodeinit ---")
	expect(t, c, vm, "", "systemctl --failed --plain --no-legend")
	// The make target has added these.
	expect(t, c, vm, "own", "cat /etc/own-overlay; tree --version >/dev/null")
	c.Serve("probe", vm)
	c.ExpectReach("probe", "probe")
}
