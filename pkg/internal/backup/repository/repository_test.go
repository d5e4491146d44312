package repository

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/nodeinit/nodeinit/pkg/internal/backup/archive"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func remoteFor(t *testing.T, store Store) Remote {
	server := httptest.NewServer(Handler(store, nil))
	t.Cleanup(server.Close)
	return Remote{Transport: server.Client().Transport, URL: server.URL + "/"}
}

func put(t *testing.T, store Store, name, content string) error {
	return store.Put(t.Context(), name, strings.NewReader(content), int64(len(content)))
}

func read(t *testing.T, store Store, name string, offset, length int64) string {
	t.Helper()
	content, promised, err := store.Get(t.Context(), name, offset, length)
	must(t, err)
	defer content.Close()
	text, err := io.ReadAll(content)
	if must(t, err); int64(len(text)) != promised {
		t.Errorf("%s has %d bytes, and %d were promised", name, len(text), promised)
	}
	return string(text)
}

func newTar(t *testing.T) (*Tar, *os.File) {
	file, err := os.Create(filepath.Join(t.TempDir(), "backup"))
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) })
	return CreateTar(file), file
}

func TestEveryStoreHoldsOnlyWholeFiles(t *testing.T) {
	inTar, _ := newTar(t)
	for name, store := range map[string]Store{"a folder": Folder{Dir: t.TempDir() + "/new"}, "a file": inTar, "another machine": remoteFor(t, Folder{Dir: t.TempDir()})} {
		sub := Sub(store, "repo/")
		must(t, errors.Join(put(t, sub, "data/a b%", "first"), put(t, sub, "data/a b%", "0123456789"), put(t, sub, "empty", ""), put(t, store, "repository", "beside it")))
		if sub.Put(t.Context(), "data/a b%", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)), 8) == nil {
			t.Errorf("%s takes half of a file", name)
		}
		entries, err := sub.List(t.Context(), "data/")
		must(t, err)
		_, missing := sub.Size(t.Context(), "config")
		if got := fmt.Sprint(entries, read(t, sub, "data/a b%", 2, 3), " ", read(t, sub, "data/a b%", 8, 100)); got != "[{a b% 10}]234 89" || !errors.Is(missing, fs.ErrNotExist) {
			t.Errorf("%s has %s; of a missing file it says %v", name, got, missing)
		}
	}
}

func TestANodeReachesOnlyItsOwnRepository(t *testing.T) {
	all := Folder{Dir: t.TempDir()}
	must(t, put(t, all, "other/config", "secret"))
	for _, path := range []string{"/../other/config", "/%2e%2e/other/config", "/..%2Fall/config", "/../", `/..\all\config`, "//other/config"} {
		answer := httptest.NewRecorder()
		if Handler(Sub(all, "own/"), nil).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil)); answer.Code != http.StatusBadRequest {
			t.Errorf("%s gives %d %s", path, answer.Code, answer.Body)
		}
	}
}

func TestAFullFolderSaysSoAcrossTheNetwork(t *testing.T) {
	store := remoteFor(t, Folder{Dir: t.TempDir(), Room: func() int64 { return 1000 }})
	if err := put(t, store, "pack", strings.Repeat("x", 8<<20)); !errors.Is(err, ErrFull) {
		t.Errorf("got %v", err)
	}
}

func TestAFileIsABackupOnlyIfItIsWholeAndUnaltered(t *testing.T) {
	keys, err := pki.NewKeyring("home", pki.NewToken())
	must(t, err)
	others, err := pki.NewKeyring("home", pki.NewToken())
	must(t, err)
	written, file := newTar(t)
	must(t, written.Add(ObjectsName, func(w io.Writer) error {
		return archive.Write(w, keys, archive.Manifest{Cluster: "home", ClusterID: "id"}, strings.NewReader("etcd"))
	}))
	long := "restic/" + strings.Repeat("n", 98) + "/data/00/" + strings.Repeat("0", 64)
	must(t, put(t, written, long, "the volume"))
	unsealed, err := os.ReadFile(file.Name())
	must(t, err)
	_ = written.Put(t.Context(), "cut off", strings.NewReader(strings.Repeat("x", 9000)), 10000) // It fails, and must leave no trace.
	must(t, written.Seal(keys))
	good, err := os.ReadFile(file.Name())
	must(t, err)
	open := func(content []byte, keys *pki.Keyring) (*Tar, archive.Manifest, error) {
		return OpenTar(bytes.NewReader(content), int64(len(content)), keys, func(int64) {})
	}

	opened, manifest, err := open(good, keys)
	if must(t, err); !IsTar(file) || manifest.ClusterID != "id" || read(t, opened, long, 0, 100) != "the volume" {
		t.Errorf("it is of %+v", manifest)
	}
	var names []string
	for reader := tar.NewReader(bytes.NewReader(good)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		names = append(names, header.Name)
	}
	if !slices.Equal(names, []string{ObjectsName, long, sealName}) {
		t.Errorf("tar finds %v", names)
	}

	volume := bytes.Index(good, []byte("the volume"))
	for what, test := range map[string]struct {
		content []byte
		want    error
	}{
		"an interrupted backup": {unsealed, archive.ErrTruncated},
		"half of the objects":   {good[:30000], archive.ErrTruncated},
		"without its end":       {good[:len(good)-2*blockSize], archive.ErrTruncated},
		"another byte":          {bytes.Replace(good, []byte("the volume"), []byte("the Volume"), 1), archive.ErrAltered},
		"another name":          {bytes.Replace(good, []byte("/data/00"), []byte("/data/01"), 1), archive.ErrAltered},
		"a file left out":       {slices.Concat(good[:volume-blockSize], good[volume+blockSize:]), archive.ErrAltered},
	} {
		if _, _, err := open(test.content, keys); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	if _, _, err := open(good, others); !errors.Is(err, archive.ErrForeign) {
		t.Errorf("with another token: %v", err)
	}
}
