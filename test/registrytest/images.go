// Package registrytest builds container images for tests, and runs registries that serve them.
package registrytest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// Image returns an image for a platform such as linux/arm/v7. It has these
// uncompressed layers, and last one whose file /platform holds the platform.
func Image(t testing.TB, platform string, layers ...[]byte) v1.Image {
	t.Helper()
	p := must(v1.ParsePlatform(platform))(t)
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image = must(mutate.ConfigFile(image, &v1.ConfigFile{
		OS: p.OS, Architecture: p.Architecture, Variant: p.Variant, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"sleep", "86400"}},
	}))(t)
	for _, layer := range append(layers, Layer(t, "platform", []byte(platform))) {
		image = must(mutate.AppendLayers(image, static.NewLayer(layer, types.OCIUncompressedLayer)))(t)
	}
	return image
}

// Layer returns a layer with one file.
func Layer(t testing.TB, name string, content []byte) []byte {
	t.Helper()
	var layer bytes.Buffer
	writer := tar.NewWriter(&layer)
	err := writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
	must(writer.Write(content))(t)
	return must(layer.Bytes(), errors.Join(err, writer.Close()))(t)
}

// Index returns one image made of several.
func Index(t testing.TB, images ...v1.Image) v1.ImageIndex {
	t.Helper()
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		platform := must(image.ConfigFile())(t).Platform()
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index
}

// LargestFile returns the largest file of a tar archive. In a system image's, that is the layer.
func LargestFile(t testing.TB, archive []byte) (largest []byte) {
	t.Helper()
	for reader := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return largest
		}
		if must(header, err)(t).Size > int64(len(largest)) {
			largest = must(io.ReadAll(reader))(t)
		}
	}
}
