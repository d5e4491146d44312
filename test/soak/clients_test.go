//go:build faults && linux

package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	swappers = 3
	// pace is each client's rest between two writes.
	pace           = 250 * time.Millisecond
	requestTimeout = 2 * time.Second
	listTimeout    = 30 * time.Second
	configMaps     = "/api/v1/namespaces/default/configmaps"
)

var registers = []string{"register-a", "register-b", "register-c"}

type configMap struct {
	Metadata struct {
		Name            string `json:"name"`
		ResourceVersion string `json:"resourceVersion,omitempty"`
	} `json:"metadata"`
	Data struct {
		Value string `json:"value"`
	} `json:"data"`
}

// ledger is everything that the clients were told.
type ledger struct {
	began time.Time

	mu      sync.Mutex
	history []operation
	created []string
	// acknowledged holds the time of each write's answer.
	acknowledged []time.Duration
	// newestCall is when the newest acknowledged write was sent.
	newestCall time.Duration
	lastError  error
}

func (l *ledger) now() time.Duration { return time.Since(l.began) }

func (l *ledger) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *ledger) record(o operation) {
	o.done = l.now()
	l.locked(func() { l.history = append(l.history, o) })
}

func (l *ledger) acknowledge(call time.Duration) {
	l.locked(func() { l.acknowledged, l.newestCall = append(l.acknowledged, l.now()), max(l.newestCall, call) })
}

// writtenSince returns nil once a write that was sent after the moment is acknowledged.
func (l *ledger) writtenSince(moment time.Duration) (err error) {
	l.locked(func() {
		if l.newestCall <= moment {
			err = errors.Join(errors.New("none is"), l.lastError)
		}
	})
	return err
}

// client has a connection of its own to the VIP.
type client struct {
	id        int
	ledger    *ledger
	api       *rest.RESTClient
	transport *http.Transport
}

func newClient(t *testing.T, c *labtest.Cluster, l *ledger, id int) *client {
	t.Helper()
	config := dynamic.ConfigFor(c.RESTConfig())
	config.QPS = -1
	tlsConfig, err := rest.TLSConfigFor(config)
	must(t, err)
	// This speaks HTTP/1.1, where a request that times out takes its connection with it.
	transport := &http.Transport{
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: requestTimeout,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			return c.Lab.DialContext(ctx, network, address)
		},
	}
	t.Cleanup(transport.CloseIdleConnections)
	api, err := rest.UnversionedRESTClientForConfigAndClient(config, &http.Client{Transport: transport})
	must(t, err)
	return &client{id: id, ledger: l, api: api, transport: transport}
}

// send makes one attempt. A retry could be refused because the first had succeeded.
func (c *client) send(request *rest.Request, timeout time.Duration) (body []byte, status int, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	body, err = request.MaxRetries(0).Do(ctx).StatusCode(&status).Raw()
	if err != nil && status != http.StatusConflict {
		c.transport.CloseIdleConnections()
		c.ledger.locked(func() { c.ledger.lastError = err })
	}
	return body, status, err
}

func (c *client) write(request *rest.Request, object configMap) outcome {
	body, _ := json.Marshal(object) // It holds only strings.
	call := c.ledger.now()
	switch _, status, err := c.send(request.SetHeader("Content-Type", "application/json").Body(body), requestTimeout); {
	case err == nil:
		c.ledger.acknowledge(call)
		return swapped
	case status == http.StatusConflict:
		return refused
	default:
		return ambiguous
	}
}

// read records a register that is gone as an empty value, which no history explains.
func (c *client) read(register string) (object configMap, err error) {
	call := c.ledger.now()
	body, status, err := c.send(c.api.Get().AbsPath(configMaps, register), requestTimeout)
	if err == nil {
		err = json.Unmarshal(body, &object)
	}
	if err == nil || status == http.StatusNotFound {
		c.ledger.record(operation{client: c.id, register: register, outcome: read, value: object.Data.Value, call: call})
	}
	return object, err
}

// swap compares by resource version, which stands for the value since none is written twice.
func (c *client) swap(serial int) {
	register := registers[rand.IntN(len(registers))]
	object, err := c.read(register)
	if err != nil {
		return
	}
	o := operation{client: c.id, register: register, expected: object.Data.Value, value: fmt.Sprintf("%d-%d", c.id, serial), call: c.ledger.now()}
	object.Data.Value = o.value
	o.outcome = c.write(c.api.Put().AbsPath(configMaps, register), object)
	c.ledger.record(o)
}

func (c *client) create(serial int) {
	var object configMap
	object.Metadata.Name = fmt.Sprintf("created-%d", serial)
	if c.write(c.api.Post().AbsPath(configMaps), object) == swapped {
		c.ledger.locked(func() { c.ledger.created = append(c.ledger.created, object.Metadata.Name) })
	}
}

func (c *client) list() (names []string, err error) {
	body, _, err := c.send(c.api.Get().AbsPath(configMaps), listTimeout)
	if err != nil {
		return nil, err
	}
	var list struct {
		Items []configMap `json:"items"`
	}
	err = json.Unmarshal(body, &list)
	for _, item := range list.Items {
		names = append(names, item.Metadata.Name)
	}
	return names, err
}

// startClients returns a function that stops them and waits for their last requests.
func startClients(t *testing.T, c *labtest.Cluster, l *ledger) (stop func()) {
	t.Helper()
	for _, register := range registers {
		c.Put(register, initialValue)
	}
	writers := []func(int){newClient(t, c, l, swappers).create}
	for id := range swappers {
		writers = append(writers, newClient(t, c, l, id).swap)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, write := range writers {
		running.Go(func() {
			for serial := 0; ctx.Err() == nil; serial++ {
				write(serial)
				time.Sleep(pace)
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}
