// Command checkroot reads every file of a root file system, and of the system
// images in it, and fails if one is a program for another CPU.
package main

import (
	"archive/tar"
	"bufio"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "arm": elf.EM_ARM}

// firmware runs on a device's own processor.
const firmware = "usr/lib/firmware/"

func main() {
	if len(os.Args) != 3 || machines[os.Args[1]] == elf.EM_NONE {
		fmt.Fprintln(os.Stderr, "usage: checkroot amd64|arm64|arm FOLDER")
		os.Exit(2)
	}
	c := checker{want: machines[os.Args[1]]}
	if err := c.checkTree(os.DirFS(os.Args[2])); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Printf("All %d ELF files are for %s, %d of them in system images\n", c.checked, os.Args[1], c.archived)
}

type checker struct {
	want              elf.Machine
	checked, archived int
}

func (c *checker) checkTree(root fs.FS) error {
	var wrong []error
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.HasPrefix(name, firmware) {
			return err
		}
		file, err := root.Open(name)
		if err != nil {
			return err
		}
		wrong = append(wrong, c.checkFile(name, file, false))
		return file.Close()
	})
	if err == nil && (c.archived == 0 || c.archived == c.checked) {
		err = errors.New("the root has no programs or no system images, so there was nothing to check")
	}
	return errors.Join(append(wrong, err)...)
}

// checkFile looks into tar archives, however deep: an image is one, and so is each of its layers.
func (c *checker) checkFile(name string, file io.Reader, archived bool) error {
	const machineAt, tarMagicAt = 18, 257
	content := bufio.NewReader(file)
	head, err := content.Peek(512)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("%s: %w", name, err)
	case len(head) > machineAt+1 && bytes.HasPrefix(head, []byte(elf.ELFMAG)):
		if c.checked++; archived {
			c.archived++
		}
		if machine := elf.Machine(binary.LittleEndian.Uint16(head[machineAt:])); machine != c.want {
			return fmt.Errorf("%s is for %s, not %s", name, machine, c.want)
		}
	case len(head) > tarMagicAt && bytes.HasPrefix(head[tarMagicAt:], []byte("ustar")):
		return c.checkArchive(name, tar.NewReader(content))
	case archived && (bytes.HasPrefix(head, []byte("\x1f\x8b")) || bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd"))):
		return fmt.Errorf("%s is compressed, so what it holds cannot be checked", name)
	}
	return nil
}

func (c *checker) checkArchive(name string, archive *tar.Reader) error {
	var wrong []error
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return errors.Join(wrong...)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		wrong = append(wrong, c.checkFile(name+": "+header.Name, archive, true))
	}
}
