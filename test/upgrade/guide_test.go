//go:build upgrade && linux

package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/pkg/seed"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// The test does what is left to the reader: it chooses the VIP and the disks, switches machines on, and says yes.
// The guide's two builds are those that the suite has made. A container boots the image with the seed of its flashed disk.
func TestTheGuideForGettingStarted(t *testing.T) {
	guide, err := os.ReadFile("../../docs/getting-started.md")
	labtest.Must(t, err)
	c := labtest.Up(t, "3", labtest.NoSeed(), labtest.LeaveOff())
	c.Timeout = 10 * time.Minute
	home := t.TempDir()
	inHome := "cd " + home + "; export HOME=$PWD; unset KUBECONFIG\n"
	sh(c, lab.Client, inHome+"mkdir bin dist; ln -s "+labtest.Need(t, "NODEINIT_BIN")+" bin/nodeinit")
	choices := strings.NewReplacer(
		"192.168.1.50", lab.VIP,
		"sudo ", "",
		"/dev/sdX --seed home --hostname pc-1", "n1.raw --seed home --hostname pc-1",
		"/dev/sdX --seed home --hostname pc-2", "n2.raw --seed home --hostname pc-2",
		"/dev/sdX --seed home --hostname pc-3", "n3.raw --seed home --hostname pc-3",
		"make build image-raw ARCH=amd64 VERSION=v1", "ln -s "+labtest.Need(t, "NODEINIT_IMAGE")+" dist/nodeinit-amd64.raw",
		"make image-raw ARCH=amd64 VERSION=v2", "ln -s "+bundleOf(t, "b")+" dist/nodeinit-amd64.bundle",
	)

	var pages []string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(guide), -1) {
		script := inHome + choices.Replace(block[1])
		if strings.Contains(script, "--watch") {
			switchOnAndWatch(t, c, home, script)
			continue
		}
		output := c.ExecInput(lab.Client, "y\n", "sh", "-ec", script)
		t.Logf("%s\n%s", block[1], output)
		if strings.Contains(script, "curl ") {
			pages = append(pages, output[strings.LastIndex(output, "\n")+1:])
		}
	}
	labtest.Equal(t, "the page before and after the upgrade", strings.Join(pages, "; "), "Hello from home; Hello from home")
	labtest.Equal(t, "the copy of the volume", sh(c, lab.Client, inHome+"test -s home.backup; tar -xOf pages.tar data/index.html"), "Hello from home")
	expectVersions(t, c, "b", c.Nodes()...)
}

func switchOnAndWatch(t *testing.T, c *labtest.Cluster, home, script string) {
	shown := c.Background("sh", "-ec", script)
	for _, name := range c.Nodes() {
		flashed, err := seed.Read(filepath.Join(home, name+".raw"))
		labtest.Must(t, err)
		c.SetSeed(name, labtest.Files(flashed.Files))
		c.On(lab.SameAddress, name)
	}
	for n := range len(c.Nodes()) {
		c.WaitExec(lab.Client, fmt.Sprintf("grep '^pc-%d *control-plane *yes' %s", n+1, shown))
	}
}
