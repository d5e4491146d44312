// Package charttest packs Helm charts, and gives them the forms that repositories and registries serve.
package charttest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"testing"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Pack returns a chart with one template, as `helm package` would.
func Pack(t testing.TB, name, version, template string) []byte {
	t.Helper()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	files := tar.NewWriter(zipped)
	err := files.AddFS(fstest.MapFS{
		name + "/Chart.yaml":         {Data: fmt.Appendf(nil, "{apiVersion: v2, name: %s, version: %s}", name, version)},
		name + "/templates/all.yaml": {Data: []byte(template)},
	})
	if err := errors.Join(err, files.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

// Index returns the index.yaml of a repository that has each version as NAME-VERSION.tgz.
func Index(name string, versions ...string) []byte {
	index := fmt.Appendf(nil, "apiVersion: v1\nentries:\n  %s:\n", name)
	for _, version := range versions {
		index = fmt.Appendf(index, "  - {apiVersion: v2, name: %[1]s, version: %[2]s, urls: [%[1]s-%[2]s.tgz]}\n", name, version)
	}
	return index
}

// Artifact returns a packed chart as `helm push` would store it.
func Artifact(t testing.TB, packed []byte) v1.Image {
	t.Helper()
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), "application/vnd.cncf.helm.config.v1+json")
	image, err := mutate.AppendLayers(image, static.NewLayer(packed, "application/vnd.cncf.helm.chart.content.v1.tar+gzip"))
	if err != nil {
		t.Fatal(err)
	}
	return image
}
