package lab

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/disk"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

var cp = proc.Program{Name: "cp", DebianPackage: "coreutils"}

func imageName(arch string) string { return "nodeinit-" + arch + ".raw" }

// image is the lab's own copy, which a rebuild of the original cannot touch.
func (l *Lab) image(arch string) string { return l.path(imageName(arch)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (l *Lab) findImage(given string) (string, error) {
	if given = cmp.Or(given, os.Getenv("NODEINIT_IMAGE")); given != "" {
		if _, err := os.Stat(given); err != nil {
			return "", fmt.Errorf("no image: %w; build it with `make image`, or correct --image or NODEINIT_IMAGE", err)
		}
		return filepath.Abs(given)
	}
	name := imageName(runtime.GOARCH)
	here, beside := filepath.Join("dist", name), filepath.Join(filepath.Dir(l.binary), "..", "dist", name)
	for _, path := range []string{here, beside} {
		if exists(path) {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("no image at %s or %s; build it with `make image`, or give --image or NODEINIT_IMAGE", here, beside)
}

// checkImage makes sure that copyImage has something to copy.
func (l *Lab) checkImage(r record, m machineRecord) error {
	if m.Image != "" {
		_, err := disk.ReadLayout(m.Image)
		return err
	}
	arch := m.Arch
	source := filepath.Join(r.ImageDir, imageName(arch))
	if arch == runtime.GOARCH || exists(l.image(arch)) || exists(source) {
		return nil
	}
	return fmt.Errorf("no image at %s; build it with `make image ARCH=%s`", source, arch)
}

// imageOf returns the lab's copy of what a machine is flashed with.
func (l *Lab) imageOf(m machineRecord) string {
	if m.Image != "" {
		return l.path("machines", m.Name, "image.raw")
	}
	return l.image(m.Arch)
}

// copyImage does nothing if the lab has its copy already.
func copyImage(ctx context.Context, source, target string) error {
	if exists(target) {
		return nil
	}
	if err := cp.Run(ctx, "--reflink=auto", "--", source, target+".part"); err != nil {
		return err
	}
	return os.Rename(target+".part", target)
}
