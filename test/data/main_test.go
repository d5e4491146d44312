//go:build e2e && linux

// Package data tests that applications get their images and their volumes, and get them back.
package data

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// notebook runs a StatefulSet whose pod, NAME-0, works in the claim data-NAME-0. Its pod's spec takes further keys.
func notebook(c *labtest.Cluster, name, size, more string) {
	notebookOf(c, "local-path", name, size, more)
}

func notebookOf(c *labtest.Cluster, class, name, size, more string) {
	c.Apply(fmt.Sprintf(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %[1]s, namespace: default}
spec:
  selector: {matchLabels: {app: %[1]s}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: %[5]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: %[2]s}}}}]
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: %[3]s, command: [sleep, inf], workingDir: /data, volumeMounts: [{name: data, mountPath: /data}]}]
      %[4]s
`, name, size, labtest.Toolbox, more, class))
}

func on(node string) string { return "nodeSelector: {kubernetes.io/hostname: " + node + "}" }

func try(c *labtest.Cluster, notebook, script string) (string, error) {
	return c.TryKubectl("exec", notebook+"-0", "--", "sh", "-c", script)
}

// prints waits until a script succeeds in a notebook, and prints what is wanted.
func prints(c *labtest.Cluster, notebook, script, want string) {
	c.WaitKubectl(want, "exec", notebook+"-0", "--", "sh", "-c", script)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	labtest.Must(t, json.Unmarshal([]byte(text), &value))
	return value
}

func volumeOf(t *testing.T, c *labtest.Cluster, claim string, state api.VolumeState) (found api.Volume) {
	t.Helper()
	c.Eventually(claim+" is listed as "+string(state), func() error {
		all := decode[[]api.Volume](t, c.Nodeinit("volume", "list", "--json"))
		for _, found = range all {
			if found.Claim == claim && found.State == state {
				return nil
			}
		}
		return fmt.Errorf("the list is %+v", all)
	})
	return found
}

func importImage(t *testing.T, c *labtest.Cluster, reference string, image v1.Image) {
	t.Helper()
	tag, err := name.NewTag(reference)
	labtest.Must(t, err)
	labtest.Must(t, tarball.WriteToFile(filepath.Join(c.Lab.SeedDir(), "image.tar"), tag, image))
	c.Nodeinit("image", "import", "image.tar")
}

func waitEvent(c *labtest.Cluster, object, text string) {
	c.Eventually("an event of "+object+" says "+text, func() error { return labtest.Holds(c.Kubectl("events", "--for", object), text) })
}
