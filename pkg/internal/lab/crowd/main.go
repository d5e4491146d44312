//go:build linux

// Command crowd simulates many workers that join a lab's cluster at once. Each runs the
// daemon's own code to find the leader through the VIP and to check in, and none gossips.
// It prints one line of JSON when all have their certificates, and one for the quiet time after.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/seed"
)

const joinTimeout = 5 * time.Minute

type phase struct {
	Seconds float64 `json:"seconds"`
	Bytes   int64   `json:"bytes"`
}

func main() {
	seedDir := flag.String("seed", "", "the folder with the lab's seed")
	nodes := flag.Int("nodes", 10, "how many join")
	counting := flag.Duration("counting", 20*time.Second, "how long they stay")
	flag.Parse()
	slog.SetDefault(slog.New(slog.DiscardHandler)) // A retry shows in the time and the traffic.
	if err := run(*seedDir, *nodes, *counting); err != nil {
		fmt.Fprintln(os.Stderr, "crowd:", err)
		os.Exit(1)
	}
}

func run(seedDir string, count int, counting time.Duration) error {
	given, err := seed.Read(seedDir)
	if err != nil {
		return err
	}
	// Real nodes do not queue for one disk.
	homes, err := os.MkdirTemp("/dev/shm", "nodeinit-crowd-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(homes)
	var traffic atomic.Int64
	var crowd []*worker
	for number := range count {
		w, err := newWorker(given.Config, homes, number, countingDialer(&traffic))
		if err != nil {
			return err
		}
		crowd = append(crowd, w)
	}

	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	joining, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	began := time.Now()
	report := func() error {
		defer func() { began = time.Now() }()
		return json.NewEncoder(os.Stdout).Encode(phase{time.Since(began).Seconds(), traffic.Swap(0)})
	}
	var all errgroup.Group
	for _, w := range crowd {
		w.start(ctx, &running)
		all.Go(func() error { return w.fetchCredentials(joining) })
	}
	if err := all.Wait(); err != nil {
		return err
	}
	if err := report(); err != nil {
		return err
	}
	time.Sleep(counting)
	for _, w := range crowd {
		if !w.contact.Get().Leader.IsValid() {
			return errors.New("a node has lost touch with the leader")
		}
	}
	return report()
}

func countingDialer(traffic *atomic.Int64) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return countedConn{conn, traffic}, nil
	}
}

type countedConn struct {
	net.Conn
	traffic *atomic.Int64
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.traffic.Add(int64(n))
	return n, err
}

func (c countedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.traffic.Add(int64(n))
	return n, err
}
