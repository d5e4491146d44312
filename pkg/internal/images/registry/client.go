// Package registry reads images from container registries, by the same mirrors and logins as the kubelet.
package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	remoteerrors "github.com/containerd/containerd/v2/core/remotes/errors"
	"github.com/containerd/errdefs"
	"github.com/containerd/log"
	"github.com/distribution/reference"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
)

// These bound what a registry can make a look-up read.
const (
	maxDocumentSize = 8 << 20
	maxDocuments    = 64
)

// Client asks registries.
type Client struct {
	mu       sync.Mutex
	settings Settings
	// clients are by CA, and keep their connections.
	clients map[string]*http.Client
}

// NewClient returns a client that follows the settings.
func NewClient(settings Settings) *Client {
	_ = log.SetLevel("fatal") // containerd's library would log each failure that it also returns.
	return &Client{settings: settings, clients: map[string]*http.Client{}}
}

// Follow gives the client other settings.
func (c *Client) Follow(settings Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !reflect.DeepEqual(settings, c.settings) {
		c.settings, c.clients = settings, map[string]*http.Client{}
	}
}

// FullName returns an image's name as containerd stores it: docker.io/library/nginx:latest for nginx.
func FullName(image string) (string, error) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return "", fmt.Errorf("%q is not an image's name: %w", image, err)
	}
	return named.String(), nil
}

// Repository returns a full name without its tag and its digest. A registry grants the right to pull for a whole one.
func Repository(name string) string {
	named, err := reference.ParseNamed(name)
	if err != nil {
		return ""
	}
	return named.Name()
}

// HasLogin reports whether the settings have one for the registry of a full name, or for a mirror of it.
func (c *Client) HasLogin(name string) bool {
	registry, _, _ := strings.Cut(name, "/")
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(append(c.settings.Mirrors(registry), c.settings.Origin(registry)), func(e Endpoint) bool { return e.Login != Login{} })
}

// Image is a name that a registry has resolved.
type Image struct {
	Target  ocispec.Descriptor
	Fetcher remotes.Fetcher
}

// Resolve asks what a full name stands for now. A login replaces the seed's, for the registry itself and never for a mirror.
func (c *Client) Resolve(ctx context.Context, name string, login Login) (Image, error) {
	registry, _, _ := strings.Cut(name, "/")
	c.mu.Lock()
	mirrors, origin := c.settings.Mirrors(registry), c.settings.Origin(registry)
	c.mu.Unlock()
	origin.Login = cmp.Or(login, origin.Login)
	image, err := c.resolveAt(ctx, name, append(mirrors, origin)...)
	if errdefs.IsNotFound(err) && len(mirrors) > 0 {
		// containerd reports a mirror's 404 before whatever went wrong with the registry itself.
		if image, err = c.resolveAt(ctx, name, origin); err != nil && !errdefs.IsNotFound(err) {
			err = fmt.Errorf("no mirror has it, and the registry itself fails: %w", err)
		}
	}
	return image, explain(name, err)
}

func (c *Client) resolveAt(ctx context.Context, name string, endpoints ...Endpoint) (Image, error) {
	var hosts []docker.RegistryHost
	for _, endpoint := range endpoints {
		hosts = append(hosts, c.host(endpoint))
	}
	resolver := docker.NewResolver(docker.ResolverOptions{Hosts: func(string) ([]docker.RegistryHost, error) { return hosts, nil }})
	_, target, err := resolver.Resolve(ctx, name)
	if err != nil {
		return Image{}, err
	}
	fetcher, err := resolver.Fetcher(ctx, name)
	return Image{Target: target, Fetcher: remotes.FetcherFunc(func(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
		blob.URLs = nil // containerd would follow these with a client of its own, to any address.
		return fetcher.Fetch(ctx, blob)
	})}, err
}

func (c *Client) host(e Endpoint) docker.RegistryHost {
	client := c.httpClient(e.CA)
	login := func(host string) (string, string, error) {
		if host != e.URL.Host {
			return "", "", nil // A redirect does not get it.
		}
		return e.Login.Username, e.Login.Password, nil
	}
	return docker.RegistryHost{
		Client: client, Scheme: e.URL.Scheme, Host: e.URL.Host, Path: e.URL.Path,
		Authorizer:   docker.NewDockerAuthorizer(docker.WithAuthClient(client), docker.WithAuthCreds(login)),
		Capabilities: docker.HostCapabilityResolve | docker.HostCapabilityPull,
	}
}

func (c *Client) httpClient(ca string) *http.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clients[ca] == nil {
		var roots *x509.CertPool
		if ca != "" {
			system, _ := x509.SystemCertPool()
			roots = cmp.Or(system, x509.NewCertPool())
			roots.AppendCertsFromPEM([]byte(ca))
		}
		c.clients[ca] = &http.Client{Transport: outbound.Transport(roots, c.settings.Proxy())}
	}
	return c.clients[ca]
}

// Platforms lists what the image of a full name is built for.
func (c *Client) Platforms(ctx context.Context, name string) ([]ocispec.Platform, error) {
	image, err := c.Resolve(ctx, name, Login{})
	if err != nil {
		return nil, err
	}
	return image.Platforms(ctx)
}

// Platforms lists what the image is built for.
func (i Image) Platforms(ctx context.Context) ([]ocispec.Platform, error) {
	return images.Platforms(ctx, &documents{fetcher: i.Fetcher}, i.Target)
}

// documents reads indexes, manifests and configurations into memory.
type documents struct {
	fetcher remotes.Fetcher
	read    int
}

func (d *documents) ReaderAt(ctx context.Context, blob ocispec.Descriptor) (content.ReaderAt, error) {
	if d.read++; d.read > maxDocuments || blob.Size > maxDocumentSize {
		return nil, fmt.Errorf("the image's description is too large: %w", errdefs.ErrInvalidArgument)
	}
	if err := blob.Digest.Validate(); err != nil {
		return nil, err
	}
	body, err := d.fetcher.Fetch(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, blob.Size))
	if err == nil && blob.Digest.Algorithm().FromBytes(text) != blob.Digest {
		err = fmt.Errorf("the registry sent other content than %s", blob.Digest)
	}
	return document{bytes.NewReader(text)}, err
}

type document struct{ *bytes.Reader }

func (document) Close() error { return nil }

// explain adds the remedy to the failures that have one in the seed.
func explain(name string, err error) error {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case errdefs.IsNotFound(err):
		return fmt.Errorf("the registry has no %s: %w", name, errdefs.ErrNotFound)
	case isDenied(err):
		return fmt.Errorf("%w; check the name, and the username and password under registries in the seed", err)
	case untrusted:
		return fmt.Errorf("%w; put its CA under registries in the seed", err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%w; set plainHTTP for it under registries in the seed", err)
	}
	return err
}

func isDenied(err error) bool {
	answer, answered := errors.AsType[remoteerrors.ErrUnexpectedStatus](err)
	return errors.Is(err, docker.ErrInvalidAuthorization) ||
		answered && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden)
}

// IsRefusal reports whether the registry itself has said no, which differs from its being out of reach.
func IsRefusal(err error) bool { return isDenied(err) || errdefs.IsNotFound(err) }

// IsFinal reports whether asking again would get the same answer.
func IsFinal(err error) bool {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	return unverified || IsRefusal(err) || errdefs.IsInvalidArgument(err) || errdefs.IsNotImplemented(err) ||
		errors.Is(err, http.ErrSchemeMismatch) || errors.Is(err, outbound.ErrForbiddenAddress)
}
