// Package rpc carries the protocol between nodes: JSON over mutual TLS.
package rpc

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// maxAnswerSize is far beyond the status of a thousand nodes. A holder of the full token may also send the files of a seed.
const maxAnswerSize, maxTrustedSize = 16 << 20, 64 << 20

// ErrNotTrusted means that only a worker-seeded node answered where that does not count.
var ErrNotTrusted = errors.New("it has only a worker token, so its word does not count")

// DialFunc opens a connection, as net.Dialer.DialContext does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Client calls the management API of other nodes.
type Client struct {
	// Author is who the caller says that it is, for the audit log. It is set before the first call.
	Author string

	keys   *pki.Keyring
	key    ed25519.PrivateKey
	dial   DialFunc
	leader atomic.Pointer[string]
	// only is the one node that may answer, if there is one. parent then calls the leader, on the way to an edge node.
	only   cluster.NodeID
	parent *Client
	// catchesUp is true of a client that takes any certificate.
	catchesUp bool

	mu sync.Mutex
	// transport has the connections that were made with the tokens as they stood at transportOf.
	transport   *http.Transport
	transportOf pki.Standing
}

// NewClient returns a client that proves key's ID. A nil dial uses the machine's network.
func NewClient(keys *pki.Keyring, key ed25519.PrivateKey, dial DialFunc) (*Client, error) {
	if dial == nil {
		dial = (&net.Dialer{Timeout: 3 * time.Second}).DialContext
	}
	c := &Client{keys: keys, key: key, dial: dial}
	_, err := c.currentTransport()
	return c, err
}

// Only returns a client that sends nothing to any other than one node, even if that has the token.
func (c *Client) Only(id cluster.NodeID) *Client {
	return &Client{Author: c.Author, keys: c.keys, key: c.key, dial: c.dial, only: id, parent: c}
}

// With returns a client for the same node and other tokens.
func (c *Client) With(keys *pki.Keyring) *Client {
	return &Client{keys: keys, key: c.key, dial: c.dial}
}

// CatchingUp returns a client for wire.CatchUpName. It knows nothing of who answers, so the answer must prove itself.
func (c *Client) CatchingUp() *Client {
	return &Client{keys: c.keys, key: c.key, dial: c.dial, catchesUp: true}
}

func (c *Client) currentTransport() (*http.Transport, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	standing := c.keys.Standing().Get()
	if standing == c.transportOf {
		return c.transport, nil
	}
	config, err := c.keys.ManagementTLS(c.key)
	if err != nil {
		return nil, err
	}
	if verify := config.VerifyConnection; c.catchesUp {
		config.ServerName, config.VerifyConnection = wire.CatchUpName, nil
	} else if c.only != "" {
		config.VerifyConnection = func(connection tls.ConnectionState) error {
			if id, _ := pki.IDOf(connection); id != c.only {
				return fmt.Errorf("another machine answers there than the node %s", c.only.Short())
			}
			return verify(connection)
		}
	}
	c.transportOf, c.transport = standing, &http.Transport{
		DialContext: c.tunnelling(c.dial), TLSClientConfig: config, TLSHandshakeTimeout: 30 * time.Second, IdleConnTimeout: 10 * time.Second,
	}
	return c.transport, nil
}

// Answer is a decoded reply, with who gave it.
type Answer[T any] struct {
	Body T
	From Caller
}

// Trusted returns the body of an answer that came from a holder of the full token.
func Trusted[T any](answer Answer[T], err error) (T, error) {
	// A refusal counts no more than an answer: some make a node start over.
	if answer.From.ID != "" && !answer.From.Full {
		var none T
		return none, ErrNotTrusted
	}
	return answer.Body, err
}

// Get calls a route that takes no message.
func Get[Out any](ctx context.Context, c *Client, host, route string) (Answer[Out], error) {
	return call[Out](ctx, c, http.MethodGet, host, route, nil)
}

// Post sends a message.
func Post[Out, In any](ctx context.Context, c *Client, host, route string, message In) (Answer[Out], error) {
	encoded, err := json.Marshal(message)
	if err != nil {
		return Answer[Out]{}, err
	}
	return call[Out](ctx, c, http.MethodPost, host, route, bytes.NewReader(encoded))
}

func call[Out any](ctx context.Context, c *Client, method, host, route string, body io.Reader) (Answer[Out], error) {
	response, from, err := c.open(ctx, method, host, route, body)
	answer := Answer[Out]{From: from}
	if err != nil {
		return answer, err
	}
	defer response.Close()
	limit := int64(maxAnswerSize)
	if from.Full {
		limit = maxTrustedSize
	}
	if err := json.NewDecoder(io.LimitReader(response, limit)).Decode(&answer.Body); err != nil {
		return answer, fmt.Errorf("unreadable answer: %w", plainError(err))
	}
	// Only a connection that was read to its end is used again.
	_, _ = io.CopyN(io.Discard, response, 512)
	return answer, nil
}

// Upload sends a file.
func Upload[Out any](ctx context.Context, c *Client, host, route string, file io.Reader) (Answer[Out], error) {
	return call[Out](ctx, c, http.MethodPost, host, route, file)
}

// Download copies what a route answers.
func (c *Client) Download(ctx context.Context, host, route string, to io.Writer) error {
	response, err := c.Open(ctx, host, route)
	if err != nil {
		return err
	}
	defer response.Close()
	_, err = io.Copy(to, response)
	return plainError(err)
}

// Open returns what a route answers, as it comes.
func (c *Client) Open(ctx context.Context, host, route string) (io.ReadCloser, error) {
	response, _, err := c.open(ctx, http.MethodGet, host, route, nil)
	return response, err
}

func (c *Client) open(ctx context.Context, method, host, route string, body io.Reader) (io.ReadCloser, Caller, error) {
	return c.send(ctx, method, host, route, body, "")
}

// URL returns that of a node's route.
func URL(host, route string) string {
	return "https://" + net.JoinHostPort(host, strconv.Itoa(cluster.ManagementPort)) + route
}

// RoundTrip is for routes that speak plain HTTP.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := c.currentTransport()
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	return response, plainError(err)
}

// send asks to go on in another protocol, if one is named.
func (c *Client) send(ctx context.Context, method, host, route string, body io.Reader, upgrade string) (io.ReadCloser, Caller, error) {
	request, err := http.NewRequestWithContext(ctx, method, URL(host, route), body)
	if err != nil {
		return nil, Caller{}, err
	}
	stamp(request.Header)
	success := http.StatusOK
	if upgrade != "" {
		success, request.Header["Connection"], request.Header["Upgrade"] = http.StatusSwitchingProtocols, []string{"Upgrade"}, []string{upgrade}
	}
	if c.Author != "" {
		request.Header.Set(authorHeader, url.PathEscape(c.Author))
	}
	response, err := c.RoundTrip(request)
	if err != nil {
		return nil, Caller{}, err
	}
	from, err := identify(c.keys, response.TLS, response.Header)
	if c.catchesUp {
		err = nil
	}
	if err == nil && response.StatusCode == success {
		return response.Body, from, nil
	}
	defer response.Body.Close()
	if err != nil {
		return nil, from, err
	}
	refusal := &Refusal{Status: response.StatusCode}
	if json.NewDecoder(io.LimitReader(response.Body, maxMessageSize)).Decode(refusal) != nil {
		refusal.Reason = response.Status
	}
	return nil, from, refusal
}

// plainError drops the port numbers, which tell a reader nothing
// and would make one lasting fault look like ever new ones.
func plainError(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err
	}
	return err
}
