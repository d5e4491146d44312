package images

import (
	"bytes"
	"compress/gzip"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

// as runs a job as the library would on a node of that platform, and then collects the garbage.
func (f fixture) as(t *testing.T, node platform.Platform, source string, job func(context.Context, store)) {
	ctx, release, err := f.client.WithLease(f.ctx)
	must(t, err)
	job(ctx, store{client: f.client, source: source, node: node})
	must(t, release(f.ctx))
	_, err = f.db.GarbageCollect(f.ctx)
	must(t, err)
}

func clientFor(s *registrytest.Server) *registry.Client {
	return registry.NewClient(registry.Settings{s.Host: {CA: s.CA, Login: registry.Login{Username: s.Username, Password: s.Password}}})
}

func TestAPullTakesTheNodesOwnPlatformOrSaysWhyNot(t *testing.T) {
	server := registrytest.Start(t, nil)
	arm64, v6, v7 := registrytest.Image(t, "linux/arm64"), registrytest.Image(t, "linux/arm/v6"), registrytest.Image(t, "linux/arm/v7")
	must(t, server.Push(t.Context(), "app:all", registrytest.Index(t, arm64, v6, v7)))
	must(t, server.Push(t.Context(), "app:old", registrytest.Index(t, arm64, v6)))
	must(t, server.Push(t.Context(), "app:index", registrytest.Index(t, arm64, registrytest.Image(t, "linux/amd64"))))
	must(t, server.Push(t.Context(), "app:single", arm64))
	for tag, want := range map[string]string{
		"all":    "linux/arm/v7",
		"old":    "linux/arm/v6",
		"index":  server.Host + "/app:index is for linux/amd64, linux/arm64, and this node is linux/arm/v7",
		"single": server.Host + "/app:single is for linux/arm64, and this node is linux/arm/v7",
	} {
		f := newFixture(t)
		f.as(t, "linux/arm", "", func(ctx context.Context, s store) {
			result, err := s.pull(ctx, clientFor(server), &peers{}, server.Host+"/app:"+tag, new(watch.Value[rpc.Progress]))
			if err != nil || result.Platform+result.Skipped != want {
				t.Errorf("%s: got %+v, %v", tag, result, err)
			}
			if _, err := f.client.ContentStore().Info(ctx, digest.FromBytes(registrytest.Layer(t, "platform", []byte("linux/arm64")))); err == nil {
				t.Errorf("%s: the arm64 layer was fetched", tag)
			}
			records, err := s.list(ctx)
			holdings, _ := s.holdings(ctx, records, nil)
			if taken := result.Skipped == ""; err != nil || taken != (f.differ.synced == 1) || taken != slices.Contains(holdings[result.Name], "linux/arm64") {
				t.Errorf("%s: unpacked as %+v, and holds %v, %v", tag, f.differ, holdings, err)
			}
		})
	}
}

func TestAPullResumesAndRefetchesWhatCameWrong(t *testing.T) {
	large := registrytest.Layer(t, "large", bytes.Repeat([]byte("x"), 4<<20))
	for fault, spoil := range map[string]func(http.ResponseWriter, []byte){
		"cut off": func(w http.ResponseWriter, body []byte) {
			_, _ = w.Write(body[:3<<20])
			panic(http.ErrAbortHandler)
		},
		"altered": func(w http.ResponseWriter, body []byte) { _, _ = w.Write(bytes.ToUpper(body)) },
	} {
		var requests, resumed atomic.Int32
		server := registrytest.Start(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch {
			case r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, digest.FromBytes(large).String()):
				next.ServeHTTP(w, r)
			case requests.Add(1) == 1:
				whole := httptest.NewRecorder()
				next.ServeHTTP(whole, r)
				spoil(w, whole.Body.Bytes())
			default:
				if from := r.Header.Get("Range"); from != "" && from != "bytes=0-" {
					resumed.Add(1)
				}
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(large))
			}
		})
		must(t, server.Push(t.Context(), "app:1", registrytest.Image(t, "linux/arm64", large)))
		newFixture(t).as(t, "linux/arm64", "", func(ctx context.Context, s store) {
			var progress watch.Value[rpc.Progress]
			if _, err := s.pull(ctx, clientFor(server), &peers{}, server.Host+"/app:1", &progress); err != nil {
				t.Errorf("%s: %v", fault, err)
			}
			if p := progress.Get(); p.Done != p.Total || p.Total < int64(len(large)) || requests.Load() != 2 || (resumed.Load() == 1) != (fault == "cut off") {
				t.Errorf("%s: ended at %+v after %d requests, of which %d resumed", fault, p, requests.Load(), resumed.Load())
			}
		})
	}
}

func TestWhatAnImportMakesOfAnArchive(t *testing.T) {
	oci := func(name string, build func(layout) ocispec.Descriptor) []byte {
		l := layout{"oci-layout": []byte(`{"imageLayoutVersion": "1.0.0"}`)}
		content, err := os.ReadFile(l.write(t, name, build(l)))
		must(t, err)
		return content
	}
	single := func(arch string) func(layout) ocispec.Descriptor {
		return func(l layout) ocispec.Descriptor { return l.image(t, arch, "a layer") }
	}
	both := func(without func(layout, ocispec.Descriptor)) func(layout) ocispec.Descriptor {
		return func(l layout) ocispec.Descriptor {
			manifests := []ocispec.Descriptor{l.image(t, "amd64", "amd64"), l.image(t, "arm64", "arm64")}
			without(l, manifests[1])
			return l.add(ocispec.MediaTypeImageIndex, toJSON(t, ocispec.Index{Manifests: manifests}))
		}
	}
	var docker bytes.Buffer
	zipped := gzip.NewWriter(&docker)
	must(t, tarball.Write(name.MustParseReference("app:1"), registrytest.Image(t, "linux/arm64"), zipped))
	must(t, zipped.Close())

	const app = "docker.io/library/app:1"
	for what, test := range map[string]struct {
		archive      []byte
		rename, want string
	}{
		"compressed, from Docker": {docker.Bytes(), "", app + " linux/arm64"},
		"an index":                {oci("app:1", both(func(layout, ocispec.Descriptor) {})), "", app + " linux/arm64"},
		"a bare tag, and a name":  {oci("1", single("arm64")), "app:1", app + " linux/arm64"},
		"another platform":        {oci("app:1", single("amd64")), "", "is for linux/amd64, and this node is linux/arm64"},
		"a partly saved index":    {oci("app:1", both(func(l layout, m ocispec.Descriptor) { delete(l, blobPath(m.Digest)) })), "", "is for linux/amd64, and this"},
		"an altered layer":        {oci("app:1", both(func(l layout, _ ocispec.Descriptor) { l[blobPath(digest.FromString("arm64"))] = []byte("?") })), "", "damaged or incomplete"},
		"a bare tag":              {oci("1", single("arm64")), "", "give it one with --name"},
		"a system image's name":   {oci("nodeinit.internal/pause:stable", single("arm64")), "", "is reserved"},
		"cut short":               {docker.Bytes()[:docker.Len()/2], "", "unexpected EOF"},
		"empty":                   {nil, "", "it is no image archive"},
		"zeros":                   {make([]byte, 1<<20), "", "it is no image archive"},
	} {
		f := newFixture(t)
		var got string
		f.as(t, "linux/arm64", sourceImport, func(ctx context.Context, s store) {
			index, err := s.ingest(ctx, bytes.NewReader(test.archive), 1<<30)
			var results []Result
			if err == nil {
				results, err = s.adopt(ctx, index, test.rename, func(wire.ImageRecord) error { return nil })
			}
			if err != nil {
				got = err.Error()
				return
			}
			got = results[0].Name + " " + results[0].Platform + results[0].Skipped
		})
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", what, got, test.want)
		}
		records, err := f.client.ImageService().List(f.ctx)
		must(t, err)
		if taken := strings.HasPrefix(test.want, app); taken != (len(records) == 1) || taken && records[0].Labels[pinnedLabel] == "" {
			t.Errorf("%s: the node has %+v", what, records)
		}
	}
}
