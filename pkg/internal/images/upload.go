package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	ctrimages "github.com/containerd/containerd/v2/core/images"
	ctrarchive "github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/containerd/errdefs"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/tarball"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/host"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Import takes this node's platform of each image in an OCI or Docker archive, which may be compressed.
// It pins them, as no registry could bring them back. A name, if given, replaces the archive's own.
func (l *Library) Import(ctx context.Context, upload io.Reader, name string, progress *watch.Value[rpc.Progress]) (results []Result, _ error) {
	progress.Set(rpc.Progress{Note: "waiting for another import"})
	l.importing.Lock()
	defer l.importing.Unlock()
	err := l.with(ctx, sourceImport, func(ctx context.Context, s store) error {
		index, err := s.ingest(ctx, &meter{ReadCloser: io.NopCloser(upload), reached: func(offset int64) { progress.Set(rpc.Progress{Done: offset}) }}, l.room())
		if err != nil {
			return err
		}
		progress.Update(func(p *rpc.Progress) { p.Note = noteUnpacking })
		results, err = s.adopt(ctx, index, name, func(record wire.ImageRecord) error { return l.record(ctx, record) })
		return err
	})
	return results, err
}

func (l *Library) record(ctx context.Context, record wire.ImageRecord) error {
	l.importedAt.Store(record.Name, time.Now())
	if l.Cluster == nil {
		return nil
	}
	if err := l.Cluster.Record(ctx, record); err != nil {
		return fmt.Errorf("it is stored, but the leader could not be told: %w", err)
	}
	return nil
}

// room returns how many bytes an import may take, which leaves some for the node's work.
func (l *Library) room() int64 {
	const spare = 512 << 20
	free, total, err := host.DiskSpace(l.Dir)
	if err != nil {
		return tarball.MaxSize
	}
	return int64(free) - int64(min(spare, total/10))
}

// CheckSize fails if an archive of a size cannot be imported.
func (l *Library) CheckSize(size int64) error { return tarball.CheckSize(size, l.room()) }

// ingest streams every file of an archive into the content store, so it needs no room for a second copy.
func (s store) ingest(ctx context.Context, upload io.Reader, room int64) (index ocispec.Index, _ error) {
	blobs := s.client.ContentStore()
	// containerd would resume a file of the same name from an archive that broke off.
	unfinished, _ := blobs.ListStatuses(ctx, "ref~=^tar-")
	for _, status := range unfinished {
		_ = blobs.Abort(ctx, status.Ref)
	}
	plain, err := compression.DecompressStream(upload)
	if err != nil {
		return index, fmt.Errorf("read the archive: %w", err)
	}
	defer plain.Close()
	// containerd would store any tar file to its end, and only then look for an image in it.
	checked, feed := io.Pipe()
	verdict := make(chan error, 1)
	go func() {
		_, err := tarball.Check(io.TeeReader(plain, feed), room)
		verdict <- err
		_ = feed.CloseWithError(err)
	}()
	top, err := ctrarchive.ImportIndex(ctx, blobs, checked)
	if err == nil {
		_, _ = io.Copy(io.Discard, checked) // The check reads on, and has the last word.
	}
	_ = checked.Close()
	if refusal := <-verdict; refusal != nil && !errors.Is(refusal, io.ErrClosedPipe) {
		return index, refusal
	}
	if err != nil {
		return index, fmt.Errorf("cannot load this as an OCI archive or the output of `docker save`: %w", err)
	}
	text, err := content.ReadBlob(ctx, blobs, top)
	if err == nil {
		err = json.Unmarshal(text, &index)
	}
	return index, err
}

// adopt names the images of an ingested archive, and records what each name stands for on every platform.
func (s store) adopt(ctx context.Context, index ocispec.Index, rename string, record func(wire.ImageRecord) error) ([]Result, error) {
	named, err := byName(index)
	switch {
	case err != nil:
		return nil, err
	case rename != "" && len(named) > 1:
		return nil, fmt.Errorf("the archive holds %d images, which cannot all take one name", len(named))
	case rename != "" && len(index.Manifests) > 0:
		if rename, err = usersName(rename); err != nil {
			return nil, err
		}
		named = map[string][]ocispec.Descriptor{rename: index.Manifests}
	case len(named) == 0:
		return nil, errors.New("the archive names no image: give it one with --name")
	}
	names := slices.Sorted(maps.Keys(named))
	for _, name := range names {
		if _, err := usersName(name); err != nil {
			return nil, err
		}
	}
	var results []Result
	for _, name := range names {
		imported := wire.ImageRecord{Name: name, Imported: true, Targets: map[platform.Platform]ocispec.Descriptor{}}
		target, err := s.adoptOne(ctx, name, named[name], imported.Targets)
		result, err := s.resultOf(ctx, name, target, err)
		if err == nil && len(imported.Targets) > 0 {
			err = record(imported)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		results = append(results, result)
	}
	return results, nil
}

// adoptOne also fills in the target that each kind of node takes.
func (s store) adoptOne(ctx context.Context, name string, candidates []ocispec.Descriptor, targets map[platform.Platform]ocispec.Descriptor) (ocispec.Descriptor, error) {
	blobs := s.client.ContentStore()
	// `docker save` keeps a whole index, and only the platforms that its machine has pulled.
	var saved []ocispec.Platform
	for _, candidate := range candidates {
		if err := s.isPresent(ctx, candidate); err != nil {
			return candidate, err
		}
		manifests := []ocispec.Descriptor{candidate}
		if ctrimages.IsIndexType(candidate.MediaType) {
			manifests, _ = ctrimages.Children(ctx, blobs, candidate) // An unreadable index has nothing for anyone.
		}
		for _, manifest := range manifests {
			if s.isPresent(ctx, manifest) != nil {
				continue
			}
			listed, err := ctrimages.Platforms(ctx, blobs, manifest)
			if err != nil {
				return candidate, fmt.Errorf("the archive is damaged or incomplete: %w", err)
			}
			saved = append(saved, listed...)
		}
	}
	for _, node := range platform.Ours {
		if target, found := best(candidates, node); found && node.Check(name, saved) == nil {
			targets[node] = Plain(target)
		}
	}
	target, found := targets[s.node]
	if !found {
		return candidates[0], &platform.Mismatch{Image: name, Has: saved, Node: s.node}
	}
	return target, s.ensure(ctx, name, target, s.isPresent)
}

// isPresent is the fetchFunc for an archive that was ingested.
func (s store) isPresent(ctx context.Context, blob ocispec.Descriptor) error {
	_, err := s.client.ContentStore().Info(ctx, blob.Digest)
	if errdefs.IsNotFound(err) {
		return fmt.Errorf("the archive is damaged or incomplete: it lacks %s", blob.Digest)
	}
	return err
}
