package flash

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyCardsAndSticksAreRemovableOnLinux(t *testing.T) {
	for name, c := range map[string]struct {
		bus, removable, kind string
		want                 bool
	}{
		"internal SATA":  {"ata1", "0", "0", false},
		"a hot-swap bay": {"ata2", "1", "0", false},
		"NVMe":           {"nvme", "0", "", false},
		"eMMC":           {"mmc_host", "0", "MMC", false},
		"a disk on USB":  {"usb2", "0", "0", false},
		"a stick":        {"usb2", "1", "0", true},
		"an SD slot":     {"mmc_host", "0", "SD", true},
	} {
		sys := filepath.Join(t.TempDir(), c.bus, "block")
		put := func(name, text string) error { return os.WriteFile(filepath.Join(sys, name), []byte(text+"\n"), 0o600) }
		if err := errors.Join(os.MkdirAll(filepath.Join(sys, "device"), 0o700), put("removable", c.removable), put("device/type", c.kind), put("size", "4")); err != nil {
			t.Fatal(err)
		}
		if got := sysfsDrive(sys); got.removable != c.want || got.size != 2048 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestOnlyCardsAndSticksAreRemovableOnMacOS(t *testing.T) {
	const info = "   Device / Media Name:       Ultra\n   Disk Size:                 1.0 KB (1024 Bytes) (exactly 2 512-Byte-Units)\n   Device Location:           External\n"
	for media, want := range map[string]bool{"   Removable Media:           Removable\n": true, "   Removable Media:           Fixed\n": false, "": false} {
		if got := diskutilDrive([]byte(info + media)); got != (drive{model: "Ultra", size: 1024, removable: want}) {
			t.Errorf("%q: got %+v", media, got)
		}
	}
}

func TestOnlyCardsAndSticksAreRemovableOnWindows(t *testing.T) {
	const usb, sata, sd = 7, 11, 12
	for _, c := range []struct {
		removable, bus byte
		want           bool
	}{{1, usb, true}, {1, sd, true}, {0, usb, false}, {0, sata, false}, {1, sata, false}} {
		descriptor := append(make([]byte, 40), "Ultra  \x00serial"...)
		descriptor[10], descriptor[16], descriptor[28] = c.removable, 40, c.bus
		if got := descriptorDrive(descriptor); got != (drive{model: "Ultra", removable: c.want}) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
	if descriptorDrive(nil).removable {
		t.Error("a disk that does not answer counts as removable")
	}
}

// rawDevice refuses what is not whole sectors.
type rawDevice []byte

func (d rawDevice) ReadAt(p []byte, at int64) (int, error) {
	if at%sectorSize != 0 || len(p)%sectorSize != 0 || int(at)+len(p) > len(d) {
		return 0, os.ErrInvalid
	}
	return copy(p, d[at:]), nil
}

func TestAnyBytesOfARawDeviceAreRead(t *testing.T) {
	device := rawDevice(bytes.Repeat([]byte("0123456789abcde"), sectorSize))
	size := int64(len(device))
	got, err := io.ReadAll(io.NewSectionReader(wholeSectors{device, size}, 7, size))
	if err != nil || !bytes.Equal(got, device[7:]) {
		t.Errorf("read %d bytes: %v", len(got), err)
	}
}

func TestEachSystemTellsTheSizeOfASector(t *testing.T) {
	sys := t.TempDir()
	if err := errors.Join(os.Mkdir(filepath.Join(sys, "queue"), 0o700), os.WriteFile(filepath.Join(sys, "queue/logical_block_size"), []byte("4096\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	for system, got := range map[string]int{
		"Linux":   sysfsDrive(sys).sectorSize,
		"macOS":   diskutilDrive([]byte("   Disk Size:  8.0 GB (8000000000 Bytes) (exactly 15625000 512-Byte-Units)\n   Device Block Size:         4096 Bytes\n")).sectorSize,
		"Windows": geometrySectorSize(binary.LittleEndian.AppendUint32(make([]byte, 20), 4096)),
	} {
		if got != 4096 {
			t.Errorf("on %s it has %d bytes", system, got)
		}
	}
}
