package images

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

var liar, honest = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")

// twoPeers has a node that alters what it sends, and behind it one that does not.
type twoPeers struct {
	Cluster
	holder fixture
	record wire.ImageRecord
}

func (c twoPeers) Locate(context.Context, string) wire.ImageWhereabouts {
	return wire.ImageWhereabouts{Record: c.record, Holders: []netip.Addr{liar, honest}}
}

func (c twoPeers) Open(_ context.Context, holder netip.Addr, repository string, blob digest.Digest) (io.ReadCloser, error) {
	var content bytes.Buffer
	err := c.holder.sendBlob(c.holder.ctx, repository, blob, &content)
	if err == nil && holder == liar {
		content.Bytes()[content.Len()-1] ^= 1
	}
	return io.NopCloser(&content), err
}

func TestWhatAPodGetsFromOtherNodes(t *testing.T) {
	var layersServed int
	down := false
	server := registrytest.Start(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if down {
			w.WriteHeader(http.StatusNotImplemented)
			return
		}
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
			layersServed++
		}
		next.ServeHTTP(w, r)
	})
	name, login := server.Host+"/app:1", registry.Login{Username: server.Username, Password: server.Password}
	image := registrytest.Image(t, "linux/arm64")
	must(t, errors.Join(server.Push(t.Context(), "app:1", image), server.Push(t.Context(), "other:1", image)))
	layers, err := image.Layers()
	must(t, err)
	layer, err := layers[0].Digest()
	must(t, err)
	holder := newFixture(t)
	_, err = holder.pull(holder.ctx, clientFor(server), &peers{}, name, new(watch.Value[rpc.Progress]))
	must(t, err)
	pulled, err := holder.client.ImageService().Get(holder.ctx, name)
	must(t, err)
	targets := map[platform.Platform]ocispec.Descriptor{holder.node: pulled.Target}

	for what, test := range map[string]struct {
		name            string
		login           registry.Login
		record          wire.ImageRecord
		down            bool
		whole, hasLayer bool
	}{
		"with the right to pull":                       {name: name, login: login, hasLayer: true},
		"without it":                                   {name: name},
		"without it, though it once needed none":       {name: name, record: wire.ImageRecord{Targets: targets}},
		"with the right to another repository":         {name: server.Host + "/other:1", login: login},
		"no registry, and no record":                   {name: name, login: login, down: true},
		"no registry, and a record":                    {name: name, login: login, record: wire.ImageRecord{Targets: targets}, down: true, whole: true, hasLayer: true},
		"no registry, and a login that the node lacks": {name: name, login: login, record: wire.ImageRecord{Targets: targets, NeedsLogin: true}, down: true},
		"an import": {name: name, record: wire.ImageRecord{Targets: targets, Imported: true}, whole: true, hasLayer: true},
	} {
		node := newFixture(t)
		node.source, down, layersServed = "", test.down, 0
		library := &Library{Dir: t.TempDir(), Cluster: twoPeers{holder: holder, record: test.record}, Registry: registry.NewClient(registry.Settings{server.Host: {CA: server.CA}})}
		whole, err := library.prefetch(node.ctx, node.store, test.name, test.login)
		must(t, err)
		_, lacksLayer := node.client.ContentStore().Info(node.ctx, digest.Digest(layer.String()))
		_, lacksName := node.client.ImageService().Get(node.ctx, test.name)
		if whole != test.whole || (lacksName == nil) != test.whole || (lacksLayer == nil) != test.hasLayer || test.hasLayer && layersServed > 0 {
			t.Errorf("%s: whole is %t; the name: %v; the layer: %v; the registry served %d blobs", what, whole, lacksName, lacksLayer, layersServed)
		}
		if node.hasImport(node.ctx, name) != test.record.Imported {
			t.Errorf("%s: it is pinned wrongly", what)
		}
	}
}

func TestAnExportIsRestoredOnlyAsTheImageThatIsRecorded(t *testing.T) {
	const name = "example.net/app:1"
	files, holder := layout{}, newFixture(t)
	index := files.add(ocispec.MediaTypeImageIndex, toJSON(t, ocispec.Index{Manifests: []ocispec.Descriptor{files.image(t, "amd64", "a"), files.image(t, "arm64", "b")}}))
	must(t, holder.load(t, files.write(t, name, index)))
	var archive bytes.Buffer
	must(t, holder.export(holder.ctx, name, index, &archive))
	other := layout{}.image(t, "arm64", "another")
	if holder.export(holder.ctx, name, other, io.Discard) == nil {
		t.Error("an image that the node lacks is exported")
	}
	for target, whole := range map[*ocispec.Descriptor]bool{&index: true, &other: false} {
		blank := newFixture(t)
		err := blank.restore(blank.ctx, name, *target, bytes.NewReader(archive.Bytes()), 1<<30)
		if has, _ := blank.has(blank.ctx, name, *target); has != whole || (err == nil) != whole {
			t.Errorf("as %s: %v", target.Digest, err)
		}
	}
}
