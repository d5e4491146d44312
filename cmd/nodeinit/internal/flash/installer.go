package flash

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	backendfile "github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat32"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"github.com/diskfs/go-diskfs/partition/gpt"

	"github.com/nodeinit/nodeinit/cmd/nodeinit/internal/replace"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	isoBlockSize = 2048
	// labelSize is the room for the bundle's label, at the end of a root partition.
	labelSize = 64 << 10
	biosImage = "grub/cdboot.img"
	efiImage  = "efi.img"
)

// WriteInstaller is Write for a stick that installs.
func WriteInstaller(ctx context.Context, image *Image, files seed.Files, target *Target, report Progress) error {
	if err := image.checkInstalls(); err != nil {
		return err
	}
	return write(ctx, image, func(head *os.File) error {
		if err := files.WriteToImage(head); err != nil {
			return err
		}
		return seed.MarkInstaller(head)
	}, target, report)
}

// checkInstalls goes by a partition that came with the installer. An earlier image would run from the stick, as a node.
func (i *Image) checkInstalls() error {
	if table, _ := i.raw.Peek(34 * sectorSize); !bytes.Contains(table, []byte("b\x00i\x00o\x00s\x00")) {
		return errors.New("this image is of a release that has no installer: use a later one")
	}
	return nil
}

// WriteInstallerISO makes a CD of the image's first slot and its boot loader. See image/boot/installer.cfg for how that starts.
func WriteInstallerISO(ctx context.Context, image *Image, files seed.Files, target *Target, report Progress) error {
	if target.disk != nil {
		return fmt.Errorf("%s is a disk: name a file for an ISO", target.Path)
	}
	if err := image.checkInstalls(); err != nil {
		return err
	}
	disk, remove, err := unpack(ctx, image, image.Size, func(done int64) { report("unpacking", done, image.Size) })
	if err != nil {
		return err
	}
	defer remove()
	// A packed image's checksum comes at its end.
	if _, err := io.Copy(io.Discard, image.raw); err != nil {
		return damaged(err)
	}
	report("writing", 0, 0)
	content, err := isoContent(disk)
	if err != nil {
		return damaged(err)
	}
	for name, data := range files {
		content[name] = bytes.NewReader(data)
	}
	return replace.File(target.Path, func(out *os.File) error {
		if err := writeISO(out, content); err != nil {
			return err
		}
		return files.Verify(out.Name())
	})
}

func isoContent(disk *os.File) (map[string]io.Reader, error) {
	table, err := gpt.Read(backendfile.New(disk, true), sectorSize, sectorSize)
	if err != nil {
		return nil, err
	}
	parts := map[string]*io.SectionReader{}
	for _, p := range table.Partitions {
		parts[p.Name] = io.NewSectionReader(disk, p.GetStart(), p.GetSize())
	}
	boot, root, efi := parts["boot-a"], parts["root-a"], parts["efi"]
	if boot == nil || root == nil || efi == nil {
		return nil, errors.New("a partition is missing")
	}
	label := make([]byte, labelSize)
	if _, err := root.ReadAt(label, root.Size()-labelSize); err != nil {
		return nil, err
	}
	var manifest struct{ Parts [2]struct{ Size int64 } }
	_, rest, _ := bytes.Cut(label, []byte("\n"))
	if err := json.NewDecoder(bytes.NewReader(rest)).Decode(&manifest); err != nil {
		return nil, err
	}
	content := map[string]io.Reader{
		"label": bytes.NewReader(bytes.TrimRight(label, "\x00")), efiImage: efi,
		"boot-a": io.LimitReader(boot, manifest.Parts[0].Size), "root-a": io.LimitReader(root, manifest.Parts[1].Size),
	}
	_, start, size := efi.Outer()
	loader, err := fat32.Read(backendfile.New(disk, true), size, start, 0)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"EFI/debian/grub.cfg", "grub/grub.cfg", "grub/installer.cfg", biosImage} {
		// Only a PC has a BIOS.
		if data, err := fs.ReadFile(loader, name); err == nil {
			content[name] = bytes.NewReader(data)
		} else if name != biosImage {
			return nil, err
		}
	}
	return content, nil
}

func writeISO(out *os.File, content map[string]io.Reader) error {
	// go-diskfs takes its files from a folder. Only the user can read this one.
	workspace, err := os.MkdirTemp("", "nodeinit-iso-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(workspace)
	for name, data := range content {
		if err := create(filepath.Join(workspace, name), data); err != nil {
			return err
		}
	}
	boot := &iso9660.ElTorito{}
	if content[biosImage] != nil {
		boot.Entries = append(boot.Entries, &iso9660.ElToritoEntry{Platform: iso9660.BIOS, BootFile: biosImage, BootTable: true})
	}
	boot.Entries = append(boot.Entries, &iso9660.ElToritoEntry{Platform: iso9660.EFI, BootFile: efiImage})
	volume, err := iso9660.Create(backendfile.New(out, false), 0, 0, isoBlockSize, workspace)
	if err != nil {
		return err
	}
	if err := volume.Finalize(iso9660.FinalizeOptions{RockRidge: true, ElTorito: boot, VolumeIdentifier: "NODEINIT"}); err != nil {
		return err
	}
	// Drives read ahead, and show only whole blocks.
	end, err := out.Seek(0, io.SeekEnd)
	return errors.Join(err, out.Truncate((end/isoBlockSize+151)*isoBlockSize))
}

func create(path string, data io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, data)
	return errors.Join(err, file.Close())
}
