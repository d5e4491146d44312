//go:build bench && linux

package bench

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	writers        = 16
	writes         = 2000
	dialPeriod     = 10 * time.Millisecond
	writePeriod    = 100 * time.Millisecond
	outageTimeout  = time.Minute
	balancedRounds = 300
)

var (
	workerReady      = figure{name: "workerReady", unit: "s", atMost: 8}
	applyToFive      = figure{name: "applyToFive", unit: "s", atMost: 5}
	handOverGap      = figure{name: "handOverGap", unit: "s", atMost: 0.2}
	balancerOverhead = figure{name: "balancerOverhead", unit: "ms"}
)

// Each run has new machines, and the sides take turns.
func TestTimings(t *testing.T) {
	for run := range *runs {
		for _, s := range []side{ours, peer} {
			t.Run(fmt.Sprintf("%s/%d", s, run+1), func(t *testing.T) {
				f, took := form(t, s)
				record(t, formation, s, took.Seconds())
				record(t, writeThroughput, s, f.throughput())
				holder := f.leadingHolder(f.Cluster)
				answered, written := f.failOver(holder)
				record(t, vipFailover, s, answered.Seconds())
				record(t, firstWrite, s, written.Seconds())
				if s == ours {
					f.Heal(holder)
					f.awaitRest()
					_, took = f.addWorker()
					record(t, workerReady, s, took.Seconds())
					record(t, balancerOverhead, s, f.balancerCost("n1").Seconds()*1000)
					record(t, handOverGap, s, f.handOver().Seconds())
				}
			})
		}
	}
}

func TestApply(t *testing.T) {
	c := labtest.Up(t, "5")
	for run := range *runs {
		c.WriteSeed("next", fmt.Sprintf("labels: {run: r%d}", run), "ssh_authorized_keys: ["+labtest.NewSSHKey(t).Line+"]")
		began := time.Now()
		c.Nodeinit("apply", "--seed", "next", "--yes")
		record(t, applyToFive, ours, time.Since(began).Seconds())
		labtest.Equal(t, "the nodes with the label", len(strings.Fields(c.Kubectl("get", "nodes", "-l", fmt.Sprint("run=r", run), "-o", "name"))), 5)
	}
}

func (f formed) throughput() (perSecond float64) {
	var left atomic.Int64
	left.Store(writes)
	var all errgroup.Group
	began := time.Now()
	for range writers {
		all.Go(func() error {
			for left.Add(-1) >= 0 {
				if err := f.api.write(f.t.Context()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	labtest.Must(f.t, all.Wait())
	return writes / time.Since(began).Seconds()
}

// dialVIP gives up long before TCP would repeat its SYN.
func (f formed) dialVIP(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	conn, err := f.Lab.DialContext(ctx, "tcp", net.JoinHostPort(lab.VIP, "6443"))
	if err != nil {
		return err
	}
	return conn.Close()
}

// keepTrying starts an attempt in each period, whether or not the last has ended, and tells when each succeeded.
func keepTrying(ctx context.Context, period time.Duration, attempt func(context.Context) error, succeeded func(time.Time)) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	var telling sync.Mutex
	for ticks := time.Tick(period); ctx.Err() == nil; <-ticks {
		attempts.Go(func() {
			if attempt(ctx) == nil {
				telling.Lock()
				defer telling.Unlock()
				succeeded(time.Now())
			}
		})
	}
}

func firstSuccess(ctx context.Context, period time.Duration, attempt func(context.Context) error) (first time.Time) {
	ctx, stop := context.WithTimeout(ctx, outageTimeout)
	defer stop()
	keepTrying(ctx, period, attempt, func(at time.Time) {
		if first.IsZero() {
			first = at
		}
		stop()
	})
	return first
}

// failOver unplugs the holder, and returns the times until the VIP takes a connection and until a write through it succeeds.
func (f formed) failOver(holder string) (answered, written time.Duration) {
	fresh := newAPIClient(f.t, f.config, false)
	labtest.Must(f.t, fresh.write(f.t.Context()))
	var answeredAt, writtenAt time.Time
	var probes sync.WaitGroup
	began := time.Now()
	f.Cut(holder)
	probes.Go(func() { answeredAt = firstSuccess(f.t.Context(), dialPeriod, f.dialVIP) })
	probes.Go(func() { writtenAt = firstSuccess(f.t.Context(), writePeriod, fresh.write) })
	probes.Wait()
	if answeredAt.IsZero() || writtenAt.IsZero() {
		f.t.Fatalf("the VIP answered at %v and took a write at %v; both must happen within %s", answeredAt, writtenAt, outageTimeout)
	}
	return answeredAt.Sub(began), writtenAt.Sub(began)
}

// handOver stops the holder's daemon, as a reboot or an upgrade does first, and returns the longest time without a connection to the VIP.
func (f formed) handOver() (gap time.Duration) {
	holder := f.Holder()
	ctx, stop := context.WithCancel(f.t.Context())
	defer stop()
	last := time.Now()
	var probe sync.WaitGroup
	probe.Go(func() {
		keepTrying(ctx, dialPeriod, f.dialVIP, func(at time.Time) { gap, last = max(gap, at.Sub(last)), at })
	})
	f.Exec(holder, "systemctl", "stop", "nodeinit")
	f.Eventually("another node holds the VIP", func() error {
		if f.Holder() == holder {
			return fmt.Errorf("%s still does", holder)
		}
		return f.dialVIP(ctx)
	})
	// Whatever the last holder does as it ends is over once its address would have lapsed.
	f.Consistently("the VIP answers", 2*time.Second, func() error { return f.dialVIP(ctx) })
	stop()
	probe.Wait()
	return gap
}

// balancerCost asks a voter's own API server on an open connection, directly and through the balancer in turns.
func (f formed) balancerCost(voter string) time.Duration {
	command := []string{"curl", "--silent", "--insecure", "--fail", "--write-out", `%{time_total} %{http_code}\n`}
	for range balancedRounds {
		command = append(command, "-o", "/dev/null", "https://127.0.0.1:6443/version", "-o", "/dev/null", "https://127.0.0.1:6444/version")
	}
	var times [2][]float64
	for i, line := range strings.Split(f.Exec(voter, command...), "\n") {
		total, status, _ := strings.Cut(line, " ")
		seconds, err := strconv.ParseFloat(total, 64)
		labtest.Must(f.t, err)
		labtest.Must(f.t, labtest.Same(status, strconv.Itoa(http.StatusOK)))
		times[i%2] = append(times[i%2], seconds)
	}
	f.t.Logf("a direct request takes %.2f ms", median(times[0])*1000)
	return time.Duration((median(times[1]) - median(times[0])) * float64(time.Second))
}
