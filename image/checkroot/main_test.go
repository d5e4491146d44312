package main

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/nodeinit/nodeinit/test/registrytest"
)

func TestAProgramForAnotherCPUIsNamedWhereverItIs(t *testing.T) {
	program := func(machine elf.Machine) []byte {
		return binary.LittleEndian.AppendUint16(append([]byte(elf.ELFMAG), make([]byte, 14)...), uint16(machine))
	}
	image := func(layer []byte) []byte { return registrytest.Layer(t, "blobs/1", layer) }
	layer := func(machine elf.Machine) []byte { return registrytest.Layer(t, "bin/sh", program(machine)) }
	for want, test := range map[string]struct{ host, image []byte }{
		"<nil>": {program(elf.EM_ARM), image(layer(elf.EM_ARM))},
		"usr/bin/a is for EM_AARCH64, not EM_ARM":   {program(elf.EM_AARCH64), image(layer(elf.EM_ARM))},
		"box.tar: blobs/1: bin/sh is for EM_X86_64": {program(elf.EM_ARM), image(layer(elf.EM_X86_64))},
		"box.tar: blobs/1 is compressed":            {program(elf.EM_ARM), image([]byte("\x1f\x8b"))},
		"the root has no programs":                  {program(elf.EM_ARM), nil},
	} {
		c := checker{want: elf.EM_ARM}
		err := c.checkTree(fstest.MapFS{
			"usr/bin/a": {Data: test.host}, "box.tar": {Data: test.image},
			firmware + "radio": {Data: program(elf.EM_XTENSA)}, "etc/short": {Data: []byte(elf.ELFMAG)},
		})
		if !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
