package images

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/diff"
	"github.com/containerd/containerd/v2/core/metadata"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/containerd/v2/plugins/snapshots/native"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"go.etcd.io/bbolt"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// layout is the files of an OCI archive.
type layout map[string][]byte

func blobPath(d digest.Digest) string { return "blobs/sha256/" + d.Encoded() }

func (l layout) add(mediaType string, content []byte) ocispec.Descriptor {
	d := digest.FromBytes(content)
	l[blobPath(d)] = content
	return ocispec.Descriptor{MediaType: mediaType, Digest: d, Size: int64(len(content))}
}

func toJSON[T ocispec.Image | ocispec.Manifest | ocispec.Index](t *testing.T, value T) []byte {
	encoded, err := json.Marshal(value)
	must(t, err)
	return encoded
}

func (l layout) image(t *testing.T, architecture, content string) ocispec.Descriptor {
	platform := ocispec.Platform{OS: "linux", Architecture: architecture}
	layer := l.add(ocispec.MediaTypeImageLayer, []byte(content))
	config := ocispec.Image{Platform: platform, RootFS: ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{layer.Digest}}}
	manifest := l.add(ocispec.MediaTypeImageManifest, toJSON(t, ocispec.Manifest{
		Config: l.add(ocispec.MediaTypeImageConfig, toJSON(t, config)), Layers: []ocispec.Descriptor{layer},
	}))
	manifest.Platform = &platform
	return manifest
}

func (l layout) write(t *testing.T, name string, target ocispec.Descriptor) string {
	target.Annotations = map[string]string{"io.containerd.image.name": name}
	l["index.json"] = toJSON(t, ocispec.Index{Manifests: []ocispec.Descriptor{target}})
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for name, content := range l {
		must(t, writer.WriteHeader(&tar.Header{Name: "./" + name, Size: int64(len(content))}))
		_, err := writer.Write(content)
		must(t, err)
	}
	must(t, writer.Close())
	path := filepath.Join(t.TempDir(), "image.tar")
	must(t, os.WriteFile(path, packed.Bytes(), 0o644))
	return path
}

// differ stands in for the one part of containerd that needs mounts.
type differ struct {
	containerd.DiffService
	synced, unsynced int
	failure          error
}

func (d *differ) Apply(ctx context.Context, layer ocispec.Descriptor, _ []mount.Mount, options ...diff.ApplyOpt) (ocispec.Descriptor, error) {
	var config diff.ApplyConfig
	for _, option := range options {
		if err := option(ctx, layer, &config); err != nil {
			return layer, err
		}
	}
	if config.SyncFs {
		d.synced++
	} else {
		d.unsynced++
	}
	return layer, d.failure
}

// fixture is containerd's own stores and garbage collector, without its daemon.
type fixture struct {
	store
	ctx    context.Context
	db     *metadata.DB
	differ *differ
}

func newFixture(t *testing.T) fixture {
	dir := t.TempDir()
	bolt, err := bbolt.Open(filepath.Join(dir, "meta.db"), 0o600, &bbolt.Options{NoSync: true})
	must(t, err)
	blobs, err := local.NewStore(filepath.Join(dir, "content"))
	must(t, err)
	layers, err := native.NewSnapshotter(filepath.Join(dir, "snapshots"))
	must(t, err)
	t.Cleanup(func() {
		must(t, layers.Close())
		must(t, bolt.Close())
	})
	f := fixture{
		ctx:    namespaces.WithNamespace(t.Context(), namespace),
		db:     metadata.NewDB(bolt, blobs, map[string]snapshots.Snapshotter{snapshotter: layers}),
		differ: new(differ),
	}
	must(t, f.db.Init(f.ctx))
	client, err := containerd.New("", containerd.WithServices(
		containerd.WithContentStore(f.db.ContentStore()),
		containerd.WithImageStore(metadata.NewImageStore(f.db)),
		containerd.WithLeasesService(metadata.NewLeaseManager(f.db)),
		containerd.WithSnapshotters(f.db.Snapshotters()),
		containerd.WithDiffService(f.differ),
	))
	must(t, err)
	f.store = store{client: client, source: "/usr/share/images", node: "linux/arm64"}
	return f
}

// load imports an archive, then lets the garbage collector take what it may.
func (f fixture) load(t *testing.T, path string) error {
	result := importArchive(f.ctx, f.store, path, map[string]bool{})
	_, err := f.db.GarbageCollect(f.ctx)
	must(t, err)
	return result
}
