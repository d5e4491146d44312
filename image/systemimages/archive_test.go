//go:build unix

package main

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

type member struct {
	header  *tar.Header
	content []byte
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func untar(t *testing.T, archive []byte) map[string]member {
	t.Helper()
	members := map[string]member{}
	reader := tar.NewReader(bytes.NewReader(archive))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		must(t, err)
		content, err := io.ReadAll(reader)
		must(t, err)
		members[header.Name] = member{header, content}
	}
}

// pack archives a small new folder whose program was last changed at the given time.
func pack(t *testing.T, changed time.Time) []byte {
	t.Helper()
	folder := t.TempDir()
	program, tmp := filepath.Join(folder, "busybox"), filepath.Join(folder, "tmp")
	must(t, os.WriteFile(program, []byte("program"), 0o700))
	must(t, os.Chtimes(program, changed, changed))
	must(t, os.Symlink("busybox", filepath.Join(folder, "sh")))
	must(t, os.Mkdir(tmp, 0o700))
	must(t, os.Chmod(tmp, os.ModeSticky|0o777))

	var archive bytes.Buffer
	image := systemImage{name: "nodeinit.internal/box:stable", arch: "arm", folder: folder, config: v1.Config{Cmd: []string{"sh"}}}
	must(t, image.writeArchive(&archive))
	return archive.Bytes()
}

func TestSameFilesGiveSameArchive(t *testing.T) {
	if !bytes.Equal(pack(t, time.Unix(1e9, 0)), pack(t, time.Unix(2e9, 0))) {
		t.Error("the archives differ")
	}
}

func TestArchiveHoldsNamedImage(t *testing.T) {
	archive := untar(t, pack(t, time.Now()))
	blob := func(d v1.Descriptor) []byte { return archive["blobs/sha256/"+d.Digest.Hex].content }

	var index v1.IndexManifest
	must(t, json.Unmarshal(archive["index.json"].content, &index))
	if got := index.Manifests[0].Annotations[nameAnnotation]; got != "nodeinit.internal/box:stable" {
		t.Errorf("name = %q", got)
	}
	var manifest v1.Manifest
	must(t, json.Unmarshal(blob(index.Manifests[0]), &manifest))
	var config v1.ConfigFile
	must(t, json.Unmarshal(blob(manifest.Config), &config))
	if got := config.Platform().String(); got != "linux/arm/v7" {
		t.Errorf("platform = %q", got)
	}
	if !slices.Equal(config.Config.Cmd, []string{"sh"}) {
		t.Errorf("command = %q", config.Config.Cmd)
	}

	layer := manifest.Layers[0]
	if layer.MediaType != types.OCIUncompressedLayer || layer.Digest != config.RootFS.DiffIDs[0] {
		t.Errorf("layer = %+v, want it uncompressed", layer)
	}
	files := untar(t, blob(layer))
	if got := files["busybox"]; string(got.content) != "program" || got.header.Mode != 0o700 {
		t.Errorf("busybox = %q with mode %o", got.content, got.header.Mode)
	}
	if got := files["sh"].header.Linkname; got != "busybox" {
		t.Errorf("sh links to %q", got)
	}
	if got := files["tmp/"].header.Mode; got != 0o1777 {
		t.Errorf("tmp has mode %o", got)
	}
}

func TestBadInputIsRefused(t *testing.T) {
	for name, image := range map[string]systemImage{
		"unknown architecture": {arch: "armhf", folder: t.TempDir()},
		"missing folder":       {arch: "amd64", folder: filepath.Join(t.TempDir(), "missing")},
	} {
		if image.writeArchive(io.Discard) == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
