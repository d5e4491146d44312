package installer

import (
	"context"
	"os"
	"runtime"

	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
)

var loaders = map[string]string{"amd64": "BOOTX64.EFI", "arm64": "BOOTAA64.EFI", "arm": "BOOTARM.EFI"}

// addBootEntry puts the disk first in the firmware's order. A BIOS has none that a program could change.
func addBootEntry(ctx context.Context, target disk) error {
	if _, err := os.Stat("/sys/firmware/efi"); err != nil {
		return nil //nolint:nilerr // There is no UEFI.
	}
	_, _ = program.Run(ctx, "efibootmgr", "--quiet", "--delete-bootnum", "--label", "nodeinit") // Mostly there is no earlier one.
	_, err := program.Run(ctx, "efibootmgr", "--quiet", "--create", "--disk", target.Name, "--part", "6", "--label", "nodeinit", "--loader", `\EFI\BOOT\`+loaders[runtime.GOARCH])
	return err
}
