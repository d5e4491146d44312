package config

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

// MaxKernelArgs is their length with spaces between. The old and the new ones share one sector with the boot loader's counters.
const MaxKernelArgs = 190

var (
	// GRUB would take quotes, backslashes and wildcards for its own.
	kernelArg = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.,:;=/@+!$%~^-]*$`)
	// ownKernelArg has those that the boot and its way back depend on.
	ownKernelArg = regexp.MustCompile(`^(nodeinit\.|(root|init|rdinit|panic|systemd\.unit|systemd\.crash[_-]action)(=|$))`)
)

func (c *Config) decodeKernelArgs(v yamlnode.Value) error {
	items := v.List()
	for i, item := range items {
		// Between brackets, YAML ends an item at any comma.
		if last := items[max(i-1, 0)].Node; i > 0 && v.Node.Style == yaml.FlowStyle && item.Node.Line == last.Line && item.Node.Column == last.Column+len(last.Value)+1 && strings.Contains(last.Value, "=") {
			return item.Errorf("the comma after %s may belong to that argument: put the argument in quotes, or a space after the comma", last.Value)
		}
		text, err := item.PublicText()
		if err != nil {
			return err
		}
		for arg := range strings.FieldsSeq(text) {
			switch c.KernelArgs = append(c.KernelArgs, arg); {
			case len(strings.Join(c.KernelArgs, " ")) > MaxKernelArgs:
				return v.Errorf("they have more than %d characters: put a module's options into /etc/modprobe.d with write_files", MaxKernelArgs)
			case !kernelArg.MatchString(arg):
				return item.Errorf("%q is not an argument for the kernel: write NAME or NAME=VALUE, without quotes or wildcards", arg)
			case ownKernelArg.MatchString(arg):
				return item.Errorf("%q would keep the machine from booting, or from going back: remove it", arg)
			}
		}
	}
	return nil
}
