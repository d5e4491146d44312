package backup

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
)

// requestAttempts rides out a hiccup. The scheduler retries whatever lasts longer.
const requestAttempts = 3

// maxBuffered is more than restic puts into one file.
const maxBuffered = 20 << 20

// bucket is where uploads go. Names are without the configured prefix.
type bucket interface {
	Files(ctx context.Context, startingWith string) ([]repository.Entry, error)
	Put(ctx context.Context, name string, content io.Reader, size int64) error
	Delete(ctx context.Context, name string) error
}

// Bucket is the seed's folder in S3, as a repository.Store.
type Bucket struct {
	client         *minio.Client
	bucket, prefix string
	// hide takes the keys out of an error, since some servers quote them.
	hide *strings.Replacer
}

// OpenBucket uses the seed's keys and nothing else: no credential chain.
func OpenBucket(c config.S3, proxy outbound.Proxy) (*Bucket, error) {
	endpoint, err := url.Parse(c.Endpoint)
	if err != nil {
		return nil, err
	}
	var roots *x509.CertPool
	if c.CA != "" {
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM([]byte(c.CA)) {
			return nil, errors.New("backup.s3.ca holds no certificate")
		}
	}
	transport := outbound.Transport(roots, proxy)
	transport.DisableKeepAlives = true
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:      credentials.NewStaticV4(string(c.AccessKey), string(c.SecretKey), ""),
		Secure:     endpoint.Scheme != "http",
		Region:     c.Region,
		MaxRetries: requestAttempts,
		Transport:  transport,
	})
	if err != nil {
		return nil, err
	}
	return &Bucket{client: client, bucket: c.Bucket, prefix: c.Prefix, hide: keyHider(c)}, nil
}

func keyHider(c config.S3) *strings.Replacer {
	return strings.NewReplacer(string(c.SecretKey), "[secret]", string(c.AccessKey), "[secret]")
}

type hiddenError struct {
	error
	text string
}

func (e hiddenError) Error() string { return e.text }
func (e hiddenError) Unwrap() error { return e.error }

func (b *Bucket) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case minio.ToErrorResponse(err).Code == minio.NoSuchKey:
		return fs.ErrNotExist
	}
	return hiddenError{err, b.hide.Replace(err.Error())}
}

// Files returns those at the top whose names start with a text.
func (b *Bucket) Files(ctx context.Context, startingWith string) ([]repository.Entry, error) {
	return b.list(ctx, "", minio.ListObjectsOptions{Prefix: b.prefix + startingWith})
}

// List implements repository.Store.
func (b *Bucket) List(ctx context.Context, folder string) ([]repository.Entry, error) {
	return b.list(ctx, folder, minio.ListObjectsOptions{Prefix: b.prefix + folder, Recursive: true})
}

func (b *Bucket) list(ctx context.Context, folder string, options minio.ListObjectsOptions) (entries []repository.Entry, _ error) {
	for object := range b.client.ListObjectsIter(ctx, b.bucket, options) {
		if object.Err != nil {
			return nil, b.explain(object.Err)
		}
		if !strings.HasSuffix(object.Key, "/") {
			entries = append(entries, repository.Entry{Name: strings.TrimPrefix(object.Key, b.prefix+folder), Size: object.Size})
		}
	}
	// A cancelled listing just stops.
	return entries, ctx.Err()
}

// Size implements repository.Store.
func (b *Bucket) Size(ctx context.Context, name string) (int64, error) {
	info, err := b.client.StatObject(ctx, b.bucket, b.prefix+name, minio.StatObjectOptions{})
	return info.Size, b.explain(err)
}

// Get implements repository.Store.
func (b *Bucket) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, int64, error) {
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+length-1); err != nil {
		return nil, 0, err
	}
	content, info, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.bucket, b.prefix+name, options)
	return content, info.Size, b.explain(err)
}

// Put sends one request, as the parts of an interrupted upload would stay in the bucket unseen.
func (b *Bucket) Put(ctx context.Context, name string, content io.Reader, size int64) error {
	// For its MD5, which a bucket with object lock demands, a stream is held in memory.
	_, canReread := content.(io.Seeker)
	_, err := b.client.PutObject(ctx, b.bucket, b.prefix+name, content, size, minio.PutObjectOptions{
		ContentType: "application/octet-stream", DisableMultipart: true, SendContentMd5: canReread || size <= maxBuffered,
	})
	return b.explain(err)
}

// Delete implements repository.Store.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	return b.explain(b.client.RemoveObject(ctx, b.bucket, b.prefix+name, minio.RemoveObjectOptions{}))
}

func s3Condition(c config.S3, err error) health.Condition {
	if err == nil {
		return health.Condition{}
	}
	var answer minio.ErrorResponse
	var untrusted *tls.CertificateVerificationError
	remedy := "Check backup.s3.endpoint in the seed, and that this node can reach it."
	switch {
	case errors.As(err, &untrusted):
		remedy = "Put the server's CA certificate under backup.s3.ca in the seed, and check the endpoint's name and this node's clock."
	case !errors.As(err, &answer):
	case answer.Code == minio.NoSuchBucket:
		remedy = "Create the bucket, or correct backup.s3.bucket in the seed."
	case answer.Code == "RequestTimeTooSkewed":
		remedy = "This node's clock differs from the server's. Let it reach an NTP server."
	case answer.StatusCode >= http.StatusInternalServerError:
		remedy = "Check the S3 server."
	default:
		remedy = "Check accessKey, secretKey and region under backup.s3 in the seed, and that the key may list, get, put and delete."
	}
	return health.Condition{
		Code:   health.BackupFailing,
		Cause:  fmt.Sprintf("cannot keep backups in bucket %s at %s: %.300s", c.Bucket, c.Endpoint, keyHider(c).Replace(err.Error())),
		Remedy: remedy + " Backups on the voters' disks go on.",
	}
}
