package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// nameAnnotation is where containerd's importer looks for an image's name.
const nameAnnotation = "io.containerd.image.name"

type systemImage struct {
	name   string
	arch   string
	folder string
	config v1.Config
}

func (s systemImage) platform() (v1.Platform, error) {
	switch s.arch {
	case "amd64", "arm64":
		return v1.Platform{OS: "linux", Architecture: s.arch}, nil
	case "arm":
		return v1.Platform{OS: "linux", Architecture: s.arch, Variant: "v7"}, nil
	}
	return v1.Platform{}, fmt.Errorf("unknown architecture %q: use amd64, arm64 or arm", s.arch)
}

// build leaves the layer uncompressed, because the root file system compresses it anyway.
func (s systemImage) build(platform v1.Platform) (v1.Image, error) {
	var layer bytes.Buffer
	if err := writeTar(&layer, os.DirFS(s.folder)); err != nil {
		return nil, fmt.Errorf("reading %s: %w", s.folder, err)
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		Variant:      platform.Variant,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       s.config,
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))
}

func (s systemImage) writeArchive(w io.Writer) error {
	platform, err := s.platform()
	if err != nil {
		return err
	}
	image, err := s.build(platform)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "systemimage")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	index, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	named := layout.WithAnnotations(map[string]string{nameAnnotation: s.name})
	if err := index.AppendImage(image, named, layout.WithPlatform(platform)); err != nil {
		return err
	}
	return writeTar(w, os.DirFS(dir))
}

// writeTar archives files in name order, without their owners and times.
func writeTar(w io.Writer, files fs.FS) error {
	archive := tar.NewWriter(w)
	err := fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		return addFile(archive, files, path)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func addFile(archive *tar.Writer, files fs.FS, path string) error {
	info, err := fs.Lstat(files, path)
	if err != nil {
		return err
	}
	header := tar.Header{Name: path, Mode: int64(info.Mode().Perm())}
	if info.Mode()&fs.ModeSticky != 0 {
		header.Mode |= 0o1000
	}
	var content []byte
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, path+"/"
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = fs.ReadLink(files, path)
	case 0:
		content, err = fs.ReadFile(files, path)
		header.Typeflag, header.Size = tar.TypeReg, int64(len(content))
	default:
		err = fmt.Errorf("%s is not a file, folder or link", path)
	}
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&header); err != nil {
		return err
	}
	_, err = archive.Write(content)
	return err
}
