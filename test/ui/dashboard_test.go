//go:build e2e && linux

// Package ui goes through the dashboard of a real lab in Chromium.
package ui

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nodeinit/nodeinit/test/browsertest"
	"github.com/nodeinit/nodeinit/test/labtest"
)

var screenshots = flag.String("screenshots", "", "the folder for a picture of each page")

// dashboard is `nodeinit lab ui`, and the browser that it has opened.
type dashboard struct {
	*browsertest.Browser
	t         *testing.T
	command   *exec.Cmd
	url       string
	backupDir string
}

func open(t *testing.T, c *labtest.Cluster) dashboard {
	t.Helper()
	d, desktop := dashboard{Browser: browsertest.Start(t), t: t, backupDir: t.TempDir()}, t.TempDir()
	opened := filepath.Join(desktop, "opened")
	labtest.Must(t, os.WriteFile(filepath.Join(desktop, "xdg-open"), []byte("#!/bin/sh\nprintf %s \"$1\" >"+opened), 0o755))
	d.command = exec.Command(labtest.Need(t, "NODEINIT_BIN"), "lab", "ui", "--name", c.Lab.Name())
	d.command.Dir, d.command.Env, d.command.Stderr = d.backupDir, append(os.Environ(), "SUDO_UID=", "PATH="+desktop+":"+os.Getenv("PATH")), os.Stderr
	output, err := d.command.StdoutPipe()
	labtest.Must(t, err)
	labtest.Must(t, d.command.Start())
	t.Cleanup(func() { _ = d.stop() })
	_, err = fmt.Fscanln(output, &d.url)
	labtest.Must(t, err)

	var once []byte
	c.Eventually("it opens a browser", func() error {
		once, _ = os.ReadFile(opened)
		return labtest.Holds(string(once), "http://127.0.0.1:")
	})
	d.Open(string(once))
	labtest.Equal(t, "where the browser has got to", d.Eval("location.href"), d.url)
	return d
}

func (d dashboard) stop() error {
	return errors.Join(d.command.Process.Signal(os.Interrupt), d.command.Wait())
}

func (d dashboard) step(c *labtest.Cluster, name string, run func(*testing.T, *labtest.Cluster, dashboard)) {
	labtest.Step(d.t, c, name, func(t *testing.T, c *labtest.Cluster) {
		d.Browser, d.t = d.With(t), t
		run(t, c, d)
	})
}

// inspect looks at the page in both themes and widths.
func (d dashboard) inspect(name string) {
	d.t.Helper()
	for _, theme := range []string{"dark", "light"} {
		for _, width := range []int64{360, 1280} {
			d.Look(theme, width)
			labtest.Equal(d.t, fmt.Sprintf("the width of %s at %d", name, width), d.Eval("document.documentElement.scrollWidth"), fmt.Sprint(width))
			d.Screenshot(filepath.Join(cmp.Or(*screenshots, d.t.TempDir()), fmt.Sprintf("%s-%s-%d.png", name, theme, width)))
		}
	}
	labtest.Equal(d.t, "what it has fetched from elsewhere", d.Eval(`performance.getEntriesByType("resource").map(r => r.name).filter(url => !url.startsWith(location.origin))`), "")
	labtest.Equal(d.t, "the images that text has become", d.Eval(`document.querySelectorAll("main img").length`), "0")
}

const markup = `<img src=x onerror=alert(1)>`

// deploy runs an application with a volume and a name.
func deploy(c *labtest.Cluster, node string) {
	c.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: photos, namespace: default}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Mi}}}}`)
	c.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: photos, namespace: default}, spec: {selector: {matchLabels: {app: photos}},
		template: {metadata: {labels: {app: photos}}, spec: {terminationGracePeriodSeconds: 0, nodeSelector: {kubernetes.io/hostname: %s},
			volumes: [{name: data, persistentVolumeClaim: {claimName: photos}}],
			containers: [{name: main, image: %q, volumeMounts: [{name: data, mountPath: /data}],
				command: [sh, -c, "head -c 30000000 /dev/urandom >/data/a; exec httpd -f -p 8080 -h /data"]}]}}}}`, node, labtest.Toolbox))
	c.Apply(`{apiVersion: v1, kind: Service, metadata: {name: photos, namespace: default}, spec: {selector: {app: photos}, ports: [{port: 80, targetPort: 8080}]}}`)
	c.Apply(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: photos, namespace: default}, spec: {rules: [{host: photos.local,
		http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: photos, port: {number: 80}}}}]}}]}}`)
	c.WaitKubectl("1", "get", "deployment", "photos", "-o", "jsonpath={.status.readyReplicas}")
}
