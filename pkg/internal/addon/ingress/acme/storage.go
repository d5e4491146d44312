package acme

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/caddyserver/certmagic"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Label is on the Secrets that hold the account and the certificates.
const Label = "nodeinit.internal/acme"

// Secrets is the part of Kubernetes that a Store needs.
type Secrets interface {
	SystemSecrets(ctx context.Context, selector string) ([]corev1.Secret, error)
	ApplyTyped(ctx context.Context, object runtime.Object) error
	DeleteSystemSecret(ctx context.Context, name string) error
}

// Store is certmagic's files, each in a Secret. Only the leader writes them, so it reads them once.
type Store struct {
	secrets Secrets
	mu      sync.Mutex
	files   map[string][]byte
	locks   map[string]chan struct{}
}

// OpenStore reads them.
func OpenStore(ctx context.Context, secrets Secrets) (*Store, error) {
	found, err := secrets.SystemSecrets(ctx, Label)
	s := &Store{secrets: secrets, files: map[string][]byte{}, locks: map[string]chan struct{}{}}
	for _, secret := range found {
		s.files[string(secret.Data["path"])] = secret.Data["content"]
	}
	return s, err
}

func secretFor(path string) string {
	return fmt.Sprintf("nodeinit-acme-%.10x", sha256.Sum256([]byte(path)))
}

// isPassing is true of what is of no use to the next leader.
func isPassing(path string) bool {
	return strings.Contains(path, "/challenge_tokens/") || !strings.Contains(path, "/")
}

// Store writes a file.
func (s *Store) Store(ctx context.Context, path string, content []byte) error {
	if !isPassing(path) {
		if err := s.secrets.ApplyTyped(ctx, &corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: secretFor(path), Labels: map[string]string{Label: ""}},
			Data:       map[string][]byte{"path": []byte(path), "content": content},
		}); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[path] = content
	return nil
}

// Load reads one.
func (s *Store) Load(_ context.Context, path string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if content, found := s.files[path]; found {
		return content, nil
	}
	return nil, fs.ErrNotExist
}

// under returns a file, or those in a folder.
func (s *Store) under(path string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.files)), func(file string) bool { return path != "" && !strings.HasPrefix(file+"/", path+"/") })
}

// Delete takes a file or a folder. The empty path is everything.
func (s *Store) Delete(ctx context.Context, path string) error {
	for _, file := range s.under(path) {
		if !isPassing(file) {
			if err := s.secrets.DeleteSystemSecret(ctx, secretFor(file)); err != nil {
				return err
			}
		}
		s.mu.Lock()
		delete(s.files, file)
		s.mu.Unlock()
	}
	return nil
}

// Exists takes a file or a folder.
func (s *Store) Exists(_ context.Context, path string) bool { return len(s.under(path)) > 0 }

// List returns what a folder has.
func (s *Store) List(_ context.Context, folder string, recursive bool) ([]string, error) {
	files := s.under(folder)
	if len(files) == 0 {
		return nil, fs.ErrNotExist
	}
	for i, file := range files {
		if name, _, _ := strings.Cut(strings.TrimPrefix(file, folder+"/"), "/"); !recursive {
			files[i] = folder + "/" + name
		}
	}
	return slices.Compact(files), nil
}

// Stat knows no times.
func (s *Store) Stat(ctx context.Context, path string) (certmagic.KeyInfo, error) {
	content, err := s.Load(ctx, path)
	if err != nil && !s.Exists(ctx, path) {
		return certmagic.KeyInfo{}, err
	}
	return certmagic.KeyInfo{Key: path, Size: int64(len(content)), IsTerminal: err == nil}, nil
}

func (s *Store) lock(name string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.locks[name] == nil {
		s.locks[name] = make(chan struct{}, 1)
	}
	return s.locks[name]
}

// Lock is within this process.
func (s *Store) Lock(ctx context.Context, name string) error {
	select {
	case s.lock(name) <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Unlock undoes that.
func (s *Store) Unlock(_ context.Context, name string) error {
	<-s.lock(name)
	return nil
}
