//go:build e2e && linux

package ui

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const allRight = "Everything is all right"

func TestABrowserGoesThroughEachPage(t *testing.T) {
	c := labtest.Up(t, "3")
	d := open(t, c)
	leader := c.Holder()
	follower, third := c.Nodes(leader)[0], c.Nodes(leader)[1]
	deploy(c, third)

	d.step(c, "the overview", func(_ *testing.T, _ *labtest.Cluster, d dashboard) {
		d.WaitText("h1", allRight)
		d.WaitText(".machines", leader+" leader holds the VIP")
		d.WaitText(".machines li:last-child .plot:has(.curve)", "%")
		d.inspect("overview")
	})

	d.step(c, "a machine's log is live, and is text", func(_ *testing.T, c *labtest.Cluster, d dashboard) {
		d.Press(follower)
		d.WaitText("#log", "joined")
		d.Click("kubelet")
		d.WaitText("#logs [aria-current]", "kubelet")
		c.Exec(follower, "systemd-run", "--property=LogExtraFields=OBJECT_SYSTEMD_UNIT=kubelet.service", "echo", markup)
		d.WaitText("#log", markup)
		d.inspect("machine")
	})

	d.step(c, "applications", func(_ *testing.T, c *labtest.Cluster, d dashboard) {
		d.Click("Applications")
		d.WaitText(`#own a[href="http://photos.local"]`, "photos.local")
		c.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: broken, namespace: default}, spec: {selector: {matchLabels: {app: broken}},
			template: {metadata: {labels: {app: broken}}, spec: {containers: [{name: main, image: "` + markup + `"}]}}}}`)
		d.WaitText("#own", "broken")
		d.WaitText("#own", "0 of 1 ready")
		d.WaitText("#own", markup)
		d.inspect("applications")
		d.Click("Overview")
		d.WaitText("#not-ready", "default/broken")
		c.Kubectl("delete", "deployment", "broken")
		d.WaitText("h1", allRight)
	})

	d.step(c, "an apply", func(_ *testing.T, c *labtest.Cluster, d dashboard) {
		d.Click("Progress")
		c.WriteSeed("next", "netboot: true\nbackup: {every: 1m}\nextraArgs: {kubelet: [max-pods=99]}")
		c.Background("nodeinit", "apply", "--seed", "next", "--yes")
		d.WaitText(`[id="change apply"]`, "Under way")
		d.inspect("progress")
		c.WaitCurrent()
		d.Click("Configuration")
		d.WaitText("#revisions tbody tr:first-child", "extraArgs.kubelet")
		d.WaitText("#revisions tbody tr:first-child", "Done")
		d.WaitText("#settings", "--max-pods=99")
		d.inspect("configuration")
	})

	d.step(c, "volumes, and the button for backups", func(t *testing.T, _ *labtest.Cluster, d dashboard) {
		d.Click("Storage")
		d.WaitText("#volumes", "of 100 MiB")
		d.WaitText("#backups", "default/photos")
		d.inspect("storage")
		d.Click("Back up now")
		d.WaitText("#job-1 [role=status]", "Done")
		d.WaitText("#job-1", "It has the claim default/photos")
		written, _ := filepath.Glob(filepath.Join(d.backupDir, "*.backup"))
		labtest.Equal(t, "the files", len(written), 1)
	})

	d.step(c, "a pulled plug appears and heals without a reload", func(t *testing.T, c *labtest.Cluster, d dashboard) {
		d.Open(d.url)
		d.WaitText("h1", allRight)
		d.Eval(`window.loaded = document.querySelector(".machines li:last-child a"), loaded.focus()`)
		pulled := c.Holder()
		c.Cut(pulled)
		d.WaitText("#problems", pulled+" NodeSilent")
		d.WaitText("#problems .remedy", "Check its power and its cable")
		d.WaitText("#problems li", "2 of 3 voters are up")
		d.WaitText("h1", "1 problem needs you")
		d.inspect("problem")
		d.WaitText("#machines", "Silent")
		c.Consistently("the plug is out long enough for the timeline", 25*time.Second, func() error { return labtest.Holds(d.Eval("document.title"), "1 problem") })
		c.Heal(pulled)
		d.WaitText("h1", allRight)
		labtest.Equal(t, "whether the page and its focus have stayed", d.Eval("window.loaded === document.activeElement"), "true")
		d.Press("Timeline")
		d.WaitText("#events", pulled+" answers again")
		d.WaitText("#events", "took the lead.\n\n"+pulled+" does not answer")
		d.inspect("timeline")
	})

	d.step(c, "the keyboard alone reboots a machine, after the command's question", func(t *testing.T, c *labtest.Cluster, d dashboard) {
		c.Kubectl("run", "once", "--restart=Never", "--image", labtest.Toolbox, "--overrides", `{"spec": {"nodeName": "`+follower+`", "terminationGracePeriodSeconds": 0}}`, "--", "sleep", "9999")
		c.WaitPod("once")
		before := c.Node(follower)
		ask := func(job string) {
			d.Open(d.url + "machine?id=" + before.ID)
			d.Press("Reboot…")
			d.Press("Reboot " + follower)
			d.WaitText(job+" .question", "the reboot ends them for good: default/once")
		}
		ask("#job-2")
		d.inspect("question")
		labtest.Equal(t, "the focus", d.Eval("document.activeElement.value"), "no")
		d.Type("\r")
		d.WaitText("#job-2", "nothing was changed")
		labtest.Equal(t, "its boot", c.Node(follower).Boot, before.Boot)
		ask("#job-3")
		d.Press("Yes, go on")
		d.WaitText("#job-3 [role=status]", "Done")
		if after := c.Node(follower); after.Boot == before.Boot || !after.Ready {
			t.Errorf("it is %+v", after)
		}
		labtest.Contains(t, "the audit log", c.Nodeinit("logs", "audit"), "reboot")
	})

	d.step(c, "the button is refused what the command is", func(_ *testing.T, c *labtest.Cluster, d dashboard) {
		c.Cut(follower)
		c.WaitSilent(follower)
		d.Open(d.url + "machine?id=" + c.Node(third).ID)
		d.Click("Reboot…")
		d.Click("Reboot " + third)
		d.WaitText("#job-4 [role=status]", "Not done")
		d.WaitText("#job-4", "quorum")
		c.Heal(follower)
		c.WaitReady()
	})

	d.step(c, "it goes on through a rotation", func(_ *testing.T, c *labtest.Cluster, d dashboard) {
		c.Timeout = 10 * time.Minute
		c.Background(c.RotateCommand()...)
		d.WaitText(`[id="change rotation"]`, "Under way")
		d.inspect("rotation")
		c.WaitStatus("the rotation is over", func(s api.Status) error { return labtest.Same(s.Rotation != nil && s.Rotation.Step == "", true) })
		d.WaitText(`[id="change rotation"] .heading`, "Done")
		c.ForgetKubeconfig()
	})

	d.step(c, "it works while Kubernetes does not", func(_ *testing.T, c *labtest.Cluster, d dashboard) {
		signal := func(name string) {
			for _, node := range c.Nodes() {
				c.Exec(node, "systemctl", "kill", "--signal", name, "kube-apiserver")
			}
		}
		signal("STOP")
		d.Open(d.url)
		d.WaitText("#problems", "API server")
		d.Click("Applications")
		d.WaitText("#own", "This cannot be read now")
		d.Click("Storage")
		d.WaitText("#volumes", "default/photos")
		signal("CONT")
		d.Click("Overview")
		d.WaitText("h1", allRight)
	})

	d.step(c, "it shows when it has lost contact", func(t *testing.T, c *labtest.Cluster, d dashboard) {
		labtest.Equal(t, "the console's errors", fmt.Sprint(d.Errors()), "[]")
		c.Off(c.Nodes()...)
		d.WaitText("#lost", "No contact with the cluster")
		d.WaitText("#machines", "Unknown")
		d.inspect("lost")
		labtest.Must(t, d.stop())
		d.WaitText("#offline", "No contact with nodeinit ui")
		d.inspect("offline")
	})
}
