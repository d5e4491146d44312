package seed_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/seed"
)

func write(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func folder(t *testing.T, files texts) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		write(t, filepath.Join(dir, name), []byte(text))
	}
	return dir
}

// image runs a script among files, and returns the path of what it wrote to $OUT.
func image(t *testing.T, files texts, script string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "image")
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = folder(t, files)
	cmd.Env = append(os.Environ(), "OUT="+out, "MTOOLS_SKIP_CHECK=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s\nThese tests need genisoimage, xorriso, mtools, dosfstools, fdisk and cloud-image-utils.", script, err, output)
	}
	return out
}

const (
	isoScript = "genisoimage -quiet -no-pad -V cidata -J -r -o $OUT ."
	fatScript = "mkfs.vfat -C -n CIDATA $OUT 128; mcopy -i $OUT * ::"
)

func TestReadsVolumesOfRealTools(t *testing.T) {
	// The long file spans clusters, and the dot file is what macOS leaves.
	files := texts{
		"user-data": host + strings.Repeat("# padding\n", 2000), "nodeinit.yaml": bareBlock,
		"meta-data": "", "._user-data": "\x00\x05\x16\x07", "overlays/README": "x",
	}
	const copyAll = " -s * ._user-data ::"
	for name, script := range map[string]string{
		"genisoimage":         isoScript,
		"Joliet only":         "genisoimage -quiet -J -o $OUT .",
		"Rock Ridge only":     "genisoimage -quiet -R -o $OUT .",
		"eight characters":    "genisoimage -quiet -o $OUT .",
		"level 3":             "genisoimage -quiet -iso-level 3 -o $OUT .",
		"plain names":         "genisoimage -quiet -l -relaxed-filenames -allow-lowercase -o $OUT .",
		"level 4":             "genisoimage -quiet -iso-level 4 -o $OUT .",
		"xorriso":             "xorriso -as mkisofs -V CIDATA -J -r -o $OUT .",
		"cloud-localds":       "cloud-localds -V nodeinit.yaml $OUT user-data",
		"cloud-localds FAT":   "cloud-localds -f vfat -V nodeinit.yaml $OUT user-data",
		"floppy":              "mformat -C -f 1440 -i $OUT ::; mcopy -i $OUT" + copyAll,
		"FAT16":               "mkfs.vfat -C -F 16 $OUT 20000; mcopy -i $OUT" + copyAll,
		"FAT32":               "mkfs.vfat -C -F 32 $OUT 40000; mcopy -i $OUT" + copyAll,
		"FAT32 by mtools":     "truncate -s 64M $OUT; mformat -F -i $OUT ::; mcopy -i $OUT" + copyAll,
		"FAT32, tables apart": "mkfs.vfat -C -F 32 $OUT 40000; mcopy -i $OUT" + copyAll + "; printf '\\377\\377\\377\\017' | dd of=$OUT bs=1 seek=20000 conv=notrunc",
		"4 KiB sectors":       "mkfs.vfat -C -S 4096 $OUT 4096; mcopy -i $OUT" + copyAll,
		"MBR":                 "truncate -s 8M $OUT; echo 2048,,c | sfdisk $OUT; mkfs.vfat --offset 2048 $OUT; mcopy -i $OUT@@1M" + copyAll,
		"GPT, FAT second":     "truncate -s 8M $OUT; printf 'label: gpt\\n2048,2048\\n4096,8192\\n' | sfdisk $OUT; mkfs.vfat --offset 4096 $OUT 4096; mcopy -i $OUT@@2M" + copyAll,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := seed.Read(image(t, files, script))
			expectClean(t, got, err)
		})
	}
}

func TestReadsFoldersAndFiles(t *testing.T) {
	for name, files := range map[string]texts{
		"Windows":     {"USER-DATA.TXT": host, "Nodeinit.yaml.txt": block},
		"extensions":  {"user-data.yaml": host, "nodeinit.yml": bareBlock},
		"bystanders":  {"user-data": clean, "._user-data": "\x00", "user-data.bak": "[", "nodeinit": "\x7fELF", "vendor-data/x": ""},
		"equal twins": {"user-data": clean, "user-data.txt": clean},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := seed.Read(folder(t, files))
			expectClean(t, got, err)
		})
	}
	got, err := seed.Read(filepath.Join(folder(t, texts{"any name": clean}), "any name"))
	expectClean(t, got, err)

	_, err = seed.Read(folder(t, texts{"user-data": clean, "user-data.txt": host}))
	expectError(t, err, "keep one")
	_, err = seed.Read(folder(t, texts{"user-data.rtf": `{\rtf1}`}))
	expectError(t, err, "user-data.rtf: this is rich text")
	_, err = seed.Read(image(t, texts{"user-data": block + "  role: x"}, fatScript))
	expectError(t, err, "image:user-data:5: role")
	_, err = seed.Read(image(t, nil, "truncate -s 1G $OUT"))
	expectError(t, err, "no ISO or FAT volume")
	_, err = seed.Read(image(t, nil, "truncate -s 17M user-data; "+isoScript))
	expectError(t, err, "larger than 16 MiB")
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent"), image(t, texts{"README": ""}, fatScript)} {
		if _, err := seed.Read(path); !errors.Is(err, seed.ErrNotFound) {
			t.Errorf("%s: got %v, want no seed", path, err)
		}
	}
}

func TestDamagedVolumesAreNamed(t *testing.T) {
	files := texts{"user-data": clean + strings.Repeat("# padding\n", 500)}
	path := filepath.Join(t.TempDir(), "damaged")
	for _, script := range []string{isoScript, fatScript} {
		sound := read(t, image(t, files, script))
		_, err := seed.Read(write(t, path, sound[:bytes.Index(sound, []byte("# padding"))]))
		expectError(t, err, "cut short")
	}

	looped := read(t, image(t, files, "mkfs.vfat -C -F 16 -a -R 1 $OUT 20000; mcopy -i $OUT * ::"))
	copy(looped[512+2*3:], []byte{2, 0}) // Cluster 3 leads back to 2.
	_, err := seed.Read(write(t, path, looped))
	expectError(t, err, "loop")
}

// Each byte of a volume's structures is damaged in turn. The reader has to
// return, and never with a seed for another cluster.
func TestSurvivesDamageAnywhere(t *testing.T) {
	for _, script := range []string{isoScript, fatScript} {
		path := image(t, texts{"user-data": clean}, script)
		sound := read(t, path)
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			t.Fatal(err)
		}
		set := func(at int, b byte) {
			if _, err := f.WriteAt([]byte{b}, int64(at)); err != nil {
				t.Fatal(err)
			}
		}
		refused := 0
		for at := range bytes.Index(sound, []byte(clean)) {
			if len(bytes.Trim(sound[max(0, at-8):at+8], "\x00 ")) == 0 {
				continue
			}
			for _, b := range []byte{0, 2, 0xff} {
				set(at, b)
				if s, err := seed.Read(path); err != nil {
					refused++
				} else if string(s.Config.Token) != token {
					t.Errorf("byte %d set to %d: misread as %+v", at, b, s)
				}
			}
			set(at, sound[at])
		}
		if err := f.Close(); err != nil || refused == 0 {
			t.Errorf("%s: %d damaged volumes refused, %v", script, refused, err)
		}
	}
}
