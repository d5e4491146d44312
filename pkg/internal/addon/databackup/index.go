// Package databackup backs volumes and imported images up, and brings them back.
//
// Each has a restic repository of its own, with its own password. The node that has the data runs restic, and
// the leader serves it that one repository, from the bucket, another machine or the operator's file.
// So a worker gets neither the bucket's keys nor another node's data.
package databackup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// A place has a repository in each folder of the first, and an index of the same name in the second.
const (
	repositoriesDir = "restic/"
	indexesDir      = "index/"
)

const (
	indexFormat  = 1
	indexPurpose = "index of "
	maxIndexSize = 1 << 20
	// askTimeout is for one small request to a place or a node.
	askTimeout = time.Minute
)

// subject is what a repository is of: a volume if it has a folder, and else an image.
type subject struct {
	Folder string        `json:"folder,omitempty"`
	Claim  cluster.Claim `json:"claim,omitzero"`
	// Node is the one that had the volume.
	Node string `json:"node,omitempty"`

	Image    string             `json:"image,omitempty"`
	Platform platform.Platform  `json:"platform,omitempty"`
	Target   ocispec.Descriptor `json:"target,omitzero"`
}

// key is the same for as long as the data is.
func (s subject) key() string {
	if s.Folder != "" {
		return s.Folder
	}
	return fmt.Sprint(s.Image, " ", s.Platform, " ", s.Target.Digest)
}

func (s subject) String() string {
	switch {
	case s.Folder == "":
		return fmt.Sprintf("image %s for %s", s.Image, s.Platform)
	case s.Claim.Name == "":
		return "volume " + s.Folder
	}
	return "claim " + s.Claim.String()
}

// forNode leaves out the claim, whose labels could be more than an order may hold.
func (s subject) forNode() subject {
	s.Claim = cluster.Claim{}
	return s
}

var notInName = regexp.MustCompile(`[^\w.-]`)

// repositoryName changes with the token. restic's key outlasts a change of password, so a stolen token would open new data too.
func (s subject) repositoryName(keys *pki.Keyring) string {
	name := s.Folder
	if name == "" {
		name = "image_" + s.Image
	}
	return fmt.Sprintf("%.85s-%.12s", notInName.ReplaceAllString(name, "_"), keys.RepositoryPassword("name of "+s.key()))
}

// index says what a repository holds, so that restic need not be asked. Only a snapshot that it lists is a backup.
type index struct {
	subject
	Name     string `json:"name"`
	Password string `json:"password"`
	// Snapshots are in the order in which they were taken, whatever the clock said.
	Snapshots []snapshot `json:"snapshots,omitempty"`
	// Missed counts the scheduled backups since the subject was deleted, and MissedAt is the last.
	Missed   int       `json:"missed,omitempty"`
	MissedAt time.Time `json:"missedAt,omitzero"`
}

type snapshot struct {
	ID    string    `json:"id"`
	Taken time.Time `json:"taken"`
	Bytes int64     `json:"bytes"`
}

// latest is zero if there is none.
func (i index) latest() snapshot {
	if len(i.Snapshots) == 0 {
		return snapshot{}
	}
	return i.Snapshots[len(i.Snapshots)-1]
}

// The names of the places that are no node.
const (
	bucketPlace = "s3"
	filePlace   = "file"
)

// place is where repositories lie.
type place struct {
	// node is empty for the bucket and the file.
	name, node string
	// path is what comes before the store's own paths, for people.
	path  string
	free  int64
	store repository.Store
}

// located is a repository in its place.
type located struct {
	index
	place place
}

func (l located) folder() string { return repositoriesDir + l.Name + "/" }

func (l located) describe(s snapshot) api.Copy {
	return api.Copy{
		ID: fmt.Sprintf("%.8s", s.ID), Claim: l.Claim.String(), Image: l.Image, Taken: s.Taken, Bytes: s.Bytes,
		Place: l.place.name, Repository: l.place.path + repositoriesDir + l.Name,
	}
}

func (l located) save(ctx context.Context, keys *pki.Keyring) error {
	encoded, err := state.Encode(indexFormat, l.index)
	if err == nil {
		encoded, err = keys.Seal(indexPurpose+l.Name, encoded)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return l.place.store.Put(ctx, indexesDir+l.Name, bytes.NewReader(encoded), int64(len(encoded)))
}

// begin writes the index before any data, so that a first backup which is cut short goes on in the same place, or is cleared away.
// It never replaces an index that could not be read, since the next prune would delete all that it lists.
func (l located) begin(ctx context.Context, keys *pki.Keyring) error {
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	switch _, err := l.place.store.Size(asking, indexesDir+l.Name); {
	case err == nil:
		return fmt.Errorf("%s%s%s is damaged, or of a later release; move it away, and its folder under %s too", l.place.path, indexesDir, l.Name, repositoriesDir)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return l.save(ctx, keys)
}

// remove first empties the index, so that half of a repository is never taken for a backup, and is still found.
func (l located) remove(ctx context.Context, keys *pki.Keyring) error {
	if len(l.Snapshots) > 0 {
		l.Snapshots = nil
		if err := l.save(ctx, keys); err != nil && !errors.Is(err, repository.ErrFull) {
			return err
		}
	}
	if err := repository.DeleteAll(ctx, l.place.store, l.folder()); err != nil {
		return err
	}
	return l.place.store.Delete(ctx, indexesDir+l.Name)
}

// repositories passes over those that no token of the cluster opens, or that a later release has written.
func (p place) repositories(ctx context.Context, keys *pki.Keyring) (all []located, _ error) {
	files, err := p.store.List(ctx, indexesDir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		sealed, err := readIndex(ctx, p.store, indexesDir+file.Name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		encoded, _ := keys.Open(indexPurpose+file.Name, sealed) // Decoding then fails.
		if found, err := state.Decode[index](indexFormat, encoded); err == nil {
			all = append(all, located{found, p})
		}
	}
	return all, nil
}

// readIndex does not go by the listed size, since a backup may rewrite the index meanwhile.
func readIndex(ctx context.Context, store repository.Store, name string) ([]byte, error) {
	content, _, err := store.Get(ctx, name, 0, maxIndexSize)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(io.LimitReader(content, maxIndexSize))
}
