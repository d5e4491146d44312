package lab

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseSpec(t *testing.T) {
	box := Machine{Kind: Container}
	for spec, want := range map[string][]Machine{
		"3":                     {box, box, box},
		"qemu":                  {{Kind: QEMU}},
		"qemu:amd64:uefi, 1":    {{Kind: QEMU, Arch: "amd64", Firmware: UEFI}, box},
		"1,qemu:arm64,qemu:arm": {box, {Kind: QEMU, Arch: "arm64"}, {Kind: QEMU, Arch: "arm"}},
	} {
		got, err := ParseSpec(spec)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", spec, err, diff)
		}
	}
	for spec, want := range map[string]string{
		"":                  "not a machine",
		"3,":                "not a machine",
		"xen":               "not a machine",
		"qemu:":             "not a machine",
		"qemu:amd64:uefi:x": "not a machine",
		"0":                 "from 1 to",
		"-2":                "from 1 to",
		"99999999999":       "not a",
		"qemu:mips":         "not an architecture",
		"qemu:amd64:grub":   "not a firmware",
		"qemu:arm64:bios":   "no BIOS",
	} {
		if _, err := ParseSpec(spec); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", spec, err, want)
		}
	}
}
