//go:build linux

// Package labtest runs a lab for one test. Its methods fail the test instead
// of returning errors, so that a scenario reads like its story.
//
// It needs root, the raw image in $NODEINIT_IMAGE and the nodeinit program in
// $NODEINIT_BIN. A failed test leaves its evidence in a folder under
// $NODEINIT_TEST_ARTIFACTS, or the temporary folder; with $NODEINIT_LAB_KEEP
// set, it leaves the lab running too.
package labtest

import (
	"context"
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
)

// Cluster is a lab that ends with its test.
type Cluster struct {
	// Lab is there for what has no method here, such as DialContext.
	Lab *lab.Lab
	// Timeout bounds each wait and each command. Making a VM raises it.
	Timeout time.Duration

	t testing.TB
}

const (
	containerTimeout = 3 * time.Minute
	noteworthyWait   = 15 * time.Second
	// reserve is kept from the test binary's own timeout, which would skip the cleanup.
	reserve = 45 * time.Second
)

// Need returns an environment variable that names a file, or fails the test.
func Need(t testing.TB, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if path == "" {
		t.Fatalf("%s is not set; run this suite through make, or set it to an absolute path", variable)
	}
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%s: %v; give an absolute path, since a test runs in its own folder", variable, err)
	}
	return path
}

// Up starts a lab with the machines of the spec, and waits for its cluster.
func Up(t testing.TB, spec string, options ...Option) *Cluster {
	t.Helper()
	c, chosen := &Cluster{t: t, Timeout: containerTimeout}, choose(options)
	chosen.lab.Name = "test-" + strings.ToLower(rand.Text()[:6])
	chosen.lab.Image, chosen.lab.Binary = Need(t, "NODEINIT_IMAGE"), Need(t, "NODEINIT_BIN")
	// At Up, changes belong to the lab's seed, which later machines get too.
	chosen.lab.Set, chosen.seed.Set = chosen.seed.Set, nil
	machines := c.machines(spec, chosen)
	ctx, cancel := c.context()
	defer cancel()
	var err error
	c.Lab, err = lab.Up(ctx, chosen.lab, machines...)
	c.must(err)
	t.Cleanup(c.cleanUp)
	c.waitFor(chosen, c.Nodes())
	return c
}

// With returns the same cluster for a subtest, so that failures are the subtest's.
func (c *Cluster) With(t testing.TB) *Cluster {
	return &Cluster{Lab: c.Lab, Timeout: c.Timeout, t: t}
}

// Step runs a subtest on which the next ones build, so that its failure ends the test.
func Step(t *testing.T, c *Cluster, name string, run func(*testing.T, *Cluster)) {
	t.Helper()
	if !t.Run(name, func(t *testing.T) { run(t, c.With(t)) }) {
		t.FailNow()
	}
}

// Add makes more machines, waits for those that can join, and returns their names.
func (c *Cluster) Add(spec string, options ...Option) []string {
	c.t.Helper()
	chosen := choose(options)
	machines := c.machines(spec, chosen)
	var names []string
	c.do(func(ctx context.Context) (err error) {
		names, err = c.Lab.Add(ctx, machines...)
		return err
	})
	c.waitFor(chosen, names)
	return names
}

func (c *Cluster) machines(spec string, chosen choices) []lab.Machine {
	c.t.Helper()
	machines, err := lab.ParseSpec(spec)
	c.must(err)
	for i := range machines {
		m := &machines[i]
		m.Seed, m.Site, m.Off, m.DiskSize, m.Memory, m.Image = chosen.seed, chosen.site, chosen.off, chosen.diskSize, chosen.memory, chosen.image
		if m.System, m.Hardware = chosen.system, chosen.hardware; m.Kind == lab.QEMU {
			c.Timeout = max(c.Timeout, lab.VMWait)
		}
	}
	return machines
}

func (c *Cluster) waitFor(chosen choices, names []string) {
	c.t.Helper()
	if !chosen.noWait && !chosen.off && c.Machine(names[0]).Member {
		c.WaitReady()
	}
}

func (c *Cluster) cleanUp() {
	if c.t.Failed() {
		c.saveEvidence()
		if os.Getenv("NODEINIT_LAB_KEEP") != "" {
			c.t.Logf("the lab is still running; remove it with `nodeinit lab down --name %s`", c.Lab.Name())
			return
		}
	}
	if err := lab.Down(context.Background(), c.Lab.Name()); err != nil {
		c.t.Errorf("taking the lab %s down: %v", c.Lab.Name(), err)
	}
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *Cluster) context() (context.Context, context.CancelFunc) {
	timeout := c.Timeout
	if t, ok := c.t.(*testing.T); ok {
		if deadline, limited := t.Deadline(); limited {
			timeout = min(timeout, time.Until(deadline)-reserve)
		}
	}
	return context.WithTimeout(context.Background(), timeout)
}

func (c *Cluster) do(step func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := c.context()
	defer cancel()
	c.must(step(ctx))
}

// Nodes returns the names of all machines, except any that are given.
func (c *Cluster) Nodes(except ...string) []string {
	c.t.Helper()
	machines, err := c.Lab.Machines()
	c.must(err)
	var names []string
	for _, m := range machines {
		if !slices.Contains(except, m.Name) {
			names = append(names, m.Name)
		}
	}
	return names
}

// Machine returns a machine's address, MAC, disk and power.
func (c *Cluster) Machine(name string) lab.MachineStatus {
	c.t.Helper()
	machine, err := c.Lab.Machine(name)
	c.must(err)
	return machine
}

// Off cuts the machines' power.
func (c *Cluster) Off(names ...string) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.Lab.Off(ctx, names...) })
}

// On powers the machines on, and does not wait for them to be Ready.
func (c *Cluster) On(lease lab.Lease, names ...string) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.Lab.On(ctx, lease, names...) })
}

// SwapAddresses has DHCP give each of two machines that are off the other's address.
func (c *Cluster) SwapAddresses(one, other string) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.Lab.SwapAddresses(ctx, one, other) })
}

// SetClock sets the hardware clock of a VM that is off.
func (c *Cluster) SetClock(name string, clock time.Time) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.Lab.SetClock(ctx, name, clock) })
}

// Reflash gives the machines blank disks and powers them on.
func (c *Cluster) Reflash(names ...string) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.Lab.Reflash(ctx, names...) })
}

// Cut unplugs the machines.
func (c *Cluster) Cut(names ...string) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.Lab.Cut(ctx, names...) })
}

// Heal plugs the machines in.
func (c *Cluster) Heal(names ...string) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.Lab.Heal(ctx, names...) })
}

// SetSeed replaces the seed of a machine that is off: by the lab's, or as Set, UserData or NoSeed say.
func (c *Cluster) SetSeed(name string, options ...Option) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.Lab.SetSeed(ctx, name, choose(options).seed) })
}

// NameClient makes DNS names resolve to the client.
func (c *Cluster) NameClient(names ...string) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.Lab.NameClient(ctx, names...) })
}

// WaitReady waits until every member that is on and plugged in is Ready, the
// voters are complete, and cluster DNS answers.
func (c *Cluster) WaitReady() {
	c.t.Helper()
	start := time.Now()
	c.do(func(ctx context.Context) error { return c.Lab.WaitReady(ctx, nil) })
	c.t.Logf("ready after %.1f s", time.Since(start).Seconds())
}

// Status returns the cluster's status, as soon as any member gives it.
func (c *Cluster) Status() (status api.Status) {
	c.t.Helper()
	c.eventually("a node gives its status", func(ctx context.Context) (err error) {
		status, err = c.Lab.Status(ctx)
		return err
	})
	return status
}

// StatusFrom returns the status as one machine sees it, as soon as it answers.
func (c *Cluster) StatusFrom(name string) (status api.Status) {
	c.t.Helper()
	c.eventually(name+" gives its status", func(ctx context.Context) (err error) {
		status, err = c.Lab.StatusFrom(ctx, name)
		return err
	})
	return status
}

// Eventually calls check until it returns nil, and fails with its last error after Timeout.
func (c *Cluster) Eventually(what string, check func() error) {
	c.t.Helper()
	c.eventually(what, func(context.Context) error { return check() })
}

func (c *Cluster) eventually(what string, check func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := c.context()
	defer cancel()
	start := time.Now()
	var last error
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			if waited := time.Since(start); waited > noteworthyWait {
				c.t.Logf("it took %.0f s until %s", waited.Seconds(), what)
			}
			return
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			c.t.Fatalf("waited %.0f s until %s: %v", time.Since(start).Seconds(), what, last)
		case <-time.After(pause):
		}
	}
}
