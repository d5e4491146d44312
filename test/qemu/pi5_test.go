//go:build qemu && linux

package qemu

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/test/labtest"
)

// QEMU has no Pi 5. So for each device that the boot needs, this asks the built trees for its name, and U-Boot and the initrd for its driver.
func TestEachLinkOfAPi5sBootIsInTheImage(t *testing.T) {
	c := copyCard(t, labtest.Need(t, "NODEINIT_BACKPORTS"))
	uboot, err := os.ReadFile(filepath.Join(c.dir, c.takeBootFiles()))
	labtest.Must(t, err)
	c.run("sh", "-ec", fmt.Sprintf("mkdir tree; debugfs -R 'cat initrd' 'card?offset=%d' 2>/dev/null | zstd -d | cpio --quiet -id -D tree", c.start(2)))
	release := c.run("ls", "tree/lib/modules")
	c.run("fdtoverlay", "-i", "bcm2712-rpi-5-b.dtb", "-o", "overlaid.dtb", "overlays/bcm2712d0.dtbo")

	const soc, rp1 = "/soc/", "/axi/pcie@1000120000/pci/dev/pci-ep-bus/"
	for tree, stepping := range map[string]string{"bcm2712-rpi-5-b.dtb": "c0", "overlaid.dtb": "d0", "bcm2712d0-rpi-5-b.dtb": "d0", "bcm2712-d-rpi-5-b.dtb": "d0"} {
		names := func(node string) []string { return strings.Fields(c.run("fdtget", tree, node, "compatible")) }
		labtest.Equal(t, tree+"'s pins", names(soc + "pinctrl@7d504100")[0], "brcm,bcm2712"+stepping+"-pinctrl")
		labtest.Contains(t, tree+"'s console", c.run("fdtget", tree, "/chosen", "stdout-path"), "serial10")
		for _, node := range []string{"/", soc + "mmc@fff000", soc + "mailbox", soc + "watchdog", soc + "serial@7d001000"} {
			if !slices.ContainsFunc(names(node), func(name string) bool { return bytes.Contains(uboot, []byte(name+"\x00")) }) {
				t.Errorf("%s: U-Boot knows none of %s", tree, names(node))
			}
		}
		aliases := []string{"pci:v00001DE4d00000001sv0sd0bc0sc0i0", "platform:bcm2835-wdt"}
		for _, node := range []string{
			soc + "mmc@fff000", soc + "pinctrl@7d504100", soc + "pinctrl@7d510700", soc + "gpio@7d517c00", soc + "watchdog", "/sd-io-1v8-reg", "/sd-vcc-reg",
			"/axi/pcie@1000120000", "/axi/msi-controller@1000130000", rp1 + "clocks", rp1 + "pinctrl", rp1 + "ethernet",
		} {
			aliases = append(aliases, "of:NxTxC"+strings.Join(names(node), "C"))
		}
		for _, alias := range aliases {
			if exec.Command("modprobe", "--dirname", filepath.Join(c.dir, "tree"), "--set-version", release, "--resolve-alias", alias).Run() != nil {
				t.Errorf("%s: the initrd has no driver for %s", tree, alias)
			}
		}
	}
}
