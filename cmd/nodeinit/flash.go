//go:build !node

package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/cmd/nodeinit/internal/flash"
	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// defaultFileSize leaves a VM room for images and volumes. The file is sparse.
const defaultFileSize = "16GiB"

func newFlashCommand() *cobra.Command {
	var (
		choice               seedChoice
		consent              consent
		hostname, size       string
		fixedDisk, installer bool
	)
	cmd := &cobra.Command{
		Use:   "flash IMAGE TARGET",
		Short: "Write the image and the seed to a card or a file",
		Long: `Write the image and the seed to a card, a disk or a VM's raw file, and read it
back. IMAGE is raw, or packed by xz, gzip or zstd. A disk that is in use is
refused, and so is a hard disk or an SSD without --fixed-disk. Once any command
has seen the cluster founded, the seed only joins.

With --installer, the stick puts the image and the seed on the disk of a machine
that boots from it. A TARGET that ends in .iso becomes a CD that does the same.`,
		Example: `  sudo nodeinit flash nodeinit-arm64.raw.xz /dev/sdb --seed ./home --hostname pi-1
  nodeinit flash nodeinit-amd64.raw.xz vm-1.raw --seed ./home --size 32GiB
  sudo nodeinit flash nodeinit-amd64.raw.xz /dev/sdb --seed ./home --installer`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			fileSize, err := humanize.ParseBytes(size)
			if err != nil || fileSize > math.MaxInt64 {
				return usageError{fmt.Errorf("--size %q is not a size: write one such as 32GiB", size)}
			}
			write, result := flash.Write, "written and read back"
			switch isISO := strings.EqualFold(filepath.Ext(args[1]), ".iso"); {
			case isISO && !installer:
				return usageError{errors.New("a node cannot run from a CD: add --installer, or name a file such as vm.raw")}
			case isISO:
				write, result = flash.WriteInstallerISO, "an installer"
			case installer:
				write, result = flash.WriteInstaller, "an installer, written and read back"
			}
			own, leftOut, err := seedForMachine(cmd, choice, hostname)
			if err != nil {
				return err
			}
			image, err := flash.OpenImage(args[0])
			if err != nil {
				return err
			}
			defer func() { _ = image.Close() }()
			target, err := flash.OpenTarget(args[1], image, int64(fileSize)>>20<<20, fixedDisk)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, target.Close()) }()
			if target.Loses != "" {
				if err := consent.ask(cmd, "This destroys "+target.Loses); err != nil {
					return err
				}
			}
			board := newProgressBoard(cmd.ErrOrStderr())
			err = write(cmd.Context(), image, own.Files, target, func(step string, done, total int64) {
				board.update(args[1], api.Progress{Done: done, Total: total, Note: step})
			})
			if board.erase(); err != nil {
				return err
			}
			board.print(cmd.OutOrStdout(), args[1], result+", for "+cmp.Or(own.Hostname, "a machine that picks its own name"))
			if own.Host.Network != nil && own.Host.Network.ForOneMachine() {
				board.print(cmd.OutOrStdout(), args[1], "its network-config is for one machine: change it before you flash the next")
			}
			return printBuiltSeed(cmd.OutOrStdout(), args[1], own, leftOut)
		},
	}
	choice.addFlags(cmd)
	consent.addFlags(cmd)
	cmd.Flags().StringVar(&hostname, "hostname", "", "the machine's `NAME`, instead of the seed's or one that it picks")
	cmd.Flags().StringVar(&size, "size", defaultFileSize, "the size of a file; it takes only the room that is written")
	cmd.Flags().BoolVar(&fixedDisk, "fixed-disk", false, "allow a hard disk or an SSD, which --yes alone does not")
	cmd.Flags().BoolVar(&installer, "installer", false, "make a stick or an ISO that installs on the machine's own disk")
	return cmd
}

// seedForMachine keeps the user's own files, comments and all, where nothing in them has to change.
func seedForMachine(cmd *cobra.Command, choice seedChoice, hostname string) (own *seed.Seed, leftOut []string, _ error) {
	source, purpose, err := choice.read(cmd)
	if err != nil || purpose == seed.ForSame && hostname == "" {
		return source, nil, err
	}
	if own, leftOut, err = source.ForMachine(purpose, hostname); err != nil {
		return nil, nil, usageError{err}
	}
	return own, leftOut, nil
}
