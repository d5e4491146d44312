package seed

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

var noCloudOptions = regexp.MustCompile(`(?:^|[\s"'])ds=nocloud(?:-net)?;([^\s"']*)`)

// bootHint is what `ds=nocloud;s=URL;h=NAME` says on the kernel command line or in the SMBIOS serial.
type bootHint struct {
	hostname, folder string
	// remote is set when the seed is said to be on the network.
	remote bool
}

func readBootHint(root string) bootHint {
	var items []string
	for _, path := range []string{"sys/class/dmi/id/product_serial", "proc/cmdline"} {
		// GRUB needs the semicolons escaped, and passes the backslashes on.
		text := strings.ReplaceAll(readAttribute(root, path), `\;`, ";")
		if match := noCloudOptions.FindStringSubmatch(text); match != nil {
			items = append(items, strings.Split(match[1], ";")...)
		}
	}
	options := pairs(items)
	hint := bootHint{hostname: nodeName(cmp.Or(options["h"], options["local-hostname"]))}
	from := strings.TrimPrefix(cmp.Or(options["s"], options["seedfrom"]), "file://")
	if strings.HasPrefix(from, "/") {
		hint.folder = from
	} else {
		hint.remote = from != ""
	}
	return hint
}

// source gives the hostname as meta-data, so that Files keeps it.
func (h bootHint) source() source {
	if h.hostname == "" {
		return source{}
	}
	data := fmt.Appendf(nil, "local-hostname: %q\n", h.hostname)
	return source{place: "ds=nocloud", files: map[string]file{metaData: {shownAs: "ds=nocloud", data: data}}}
}
