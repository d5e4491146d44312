package config

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

func set(t *testing.T, name, text string) (c Config, _ error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	key, _ := KeyNamed(name)
	err := key.Set(&c, yamlnode.Wrap("user-data", document.Content[0]))
	return c, err
}

func TestKernelArgsStayArguments(t *testing.T) {
	for _, text := range []string{"[quiet, usb-storage.quirks=152d:0578:u]", " quiet  usb-storage.quirks=152d:0578:u", `["quiet\tusb-storage.quirks=152d:0578:u\n", ""]`} {
		if c, err := set(t, "kernelArgs", text); err != nil || strings.Join(c.KernelArgs, "|") != "quiet|usb-storage.quirks=152d:0578:u" {
			t.Errorf("%s: got %q, %v", text, c.KernelArgs, err)
		}
	}
	for text, want := range map[string]string{
		`'a="b c"'`: "without quotes", `'a=*'`: "wildcards", `'a\b'`: "not an argument", "--": "not an argument", "{a: b}": "one value",
		"init=/bin/sh": "from booting", "nodeinit.trial=0": "from booting", "panic=0": "going back",
		strings.Repeat("a", MaxKernelArgs) + " b": "190 characters",
		"[console=ttyS1,115200]":                  "in quotes",
	} {
		if _, err := set(t, "kernelArgs", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestOnlyANamedDiskIsErased(t *testing.T) {
	if c, err := set(t, "install", "{disk: {serial: 007}, erase: yes}"); err != nil || c.Install != (Install{DiskMatch{Serial: "007"}, true}) {
		t.Errorf("got %+v, %v", c.Install, err)
	}
	for _, text := range []string{"{erase: true}", "{disk: /dev/sda}", "{disk: {name: sda}}", "true"} {
		if _, err := set(t, "install", text); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}
