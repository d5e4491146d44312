package seedfs

import (
	"errors"
	"os"
	"path/filepath"

	backendfile "github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
)

// isoPadding follows the volume, as in mkisofs: readers of optical drives read ahead.
const isoPadding = 150 * isoBlockSize

// WriteISO writes a volume with files in its top folder to out, which is empty.
func WriteISO(out *os.File, label string, files map[string][]byte) (err error) {
	// go-diskfs takes its files from a folder. Only the user can read this one.
	workspace, err := os.MkdirTemp("", "nodeinit-iso-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(workspace)) }()
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(workspace, name), data, 0o600); err != nil {
			return err
		}
	}
	volume, err := iso9660.Create(backendfile.New(out, false), 0, 0, isoBlockSize, workspace)
	if err != nil {
		return err
	}
	if err := volume.Finalize(iso9660.FinalizeOptions{RockRidge: true, Joliet: true, VolumeIdentifier: label}); err != nil {
		return err
	}
	info, err := out.Stat()
	if err != nil {
		return err
	}
	// go-diskfs may stop inside the last block, which a drive would then not show.
	blocks := (info.Size() + isoBlockSize - 1) / isoBlockSize
	return out.Truncate(blocks*isoBlockSize + isoPadding)
}
