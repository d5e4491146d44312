//go:build e2e && linux

// Package alerts counts the messages that real clusters send.
package alerts

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	// after is short for the suite's sake, and longer than a machine takes to boot.
	after = 45 * time.Second
	// quiet is long enough for a message that should not come.
	quiet = after + 25*time.Second

	port   = 8099
	secret = "path-that-is-secret"
)

type message struct {
	ID, Status, Code, Node, Cause, Remedy string
	Consequences                          []string
}

// receiver is a webhook and a heartbeat's service, on the lab's client.
type receiver struct {
	server *http.Server

	mu       sync.Mutex
	messages []message
	beatAt   time.Time
}

func settings() labtest.Option {
	return labtest.Set(fmt.Sprintf("notify={url: 'http://%s:%d/%s', heartbeat: 'http://%[1]s:%[2]d/beat', after: %[4]s}", lab.ClientAddress, port, secret, after))
}

func (r *receiver) start(t *testing.T, c *labtest.Cluster) {
	listener, err := c.Lab.Listen(port)
	labtest.Must(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /"+secret, func(_ http.ResponseWriter, request *http.Request) {
		var m message
		if err := json.NewDecoder(request.Body).Decode(&m); err != nil {
			m.Status = err.Error()
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.messages = append(r.messages, m)
	})
	mux.HandleFunc("GET /beat", func(http.ResponseWriter, *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.beatAt = time.Now()
	})
	r.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func(server *http.Server) { _ = server.Serve(listener) }(r.server)
}

func (r *receiver) stop() { _ = r.server.Close() }

func (r *receiver) lastBeat() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.beatAt
}

// expect waits for exactly these, each as its status, code and node, and then for a while longer. It takes them out.
func (r *receiver) expect(c *labtest.Cluster, thenQuiet time.Duration, want ...string) []message {
	var got []message
	check := func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		var names []string
		got = slices.Clone(r.messages)
		for _, m := range got {
			names = append(names, strings.TrimSpace(m.Status+" "+m.Code+" "+m.Node))
		}
		if !slices.Equal(names, want) {
			return fmt.Errorf("it has %+v", got)
		}
		return nil
	}
	what := fmt.Sprintf("the receiver has %q", want)
	c.Eventually(what, check)
	c.Consistently(what, thenQuiet, check)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages = r.messages[len(got):]
	return got
}

func (r *receiver) waitBeat(c *labtest.Cluster) {
	began := time.Now()
	c.Eventually("the heartbeat is called", func() error { return labtest.Same(r.lastBeat().After(began), true) })
}
