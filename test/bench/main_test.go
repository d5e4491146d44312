//go:build bench && linux

package bench

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"
)

var (
	runs   = flag.Int("runs", 5, "how often each timing is taken")
	idle   = flag.Duration("idle", 5*time.Minute, "how long a cluster idles")
	output = flag.String("medians", "", "the file to write the medians to")
)

const (
	megabyte = 1e6
	day      = 24 * time.Hour
)

var (
	formation          = figure{name: "formation", unit: "s", atMost: 0.25}
	vipFailover        = figure{name: "vipFailover", unit: "s", atMost: 0.25}
	firstWrite         = figure{name: "firstWrite", unit: "s"}
	serviceFailover    = figure{name: "serviceFailover", unit: "s"}
	podFailover        = figure{name: "podFailover", unit: "s", atMost: 0.1}
	writeThroughput    = figure{name: "writeThroughput", unit: "writes/s", atLeast: 1.1}
	controlPlaneMemory = figure{name: "controlPlaneMemory", unit: "MB", atMost: 0.65}
	workerMemory       = figure{name: "workerMemory", unit: "MB", atMost: 0.87}
	controlPlaneAnon   = figure{name: "controlPlaneAnonymous", unit: "MB"}
	workerAnon         = figure{name: "workerAnonymous", unit: "MB"}
	idleWrites         = figure{name: "idleWrites", unit: "MB/day", atMost: 0.1}
	idleElections      = figure{name: "idleElections", unit: "count"}
	// The peer of this one is plain DRBD.
	mirroredWrites = figure{name: "mirroredWrites", unit: "writes/s", atLeast: 0.9}
	// Here the peer lies in the pool too.
	mirroredPoolWrites = figure{name: "mirroredPoolWrites", unit: "writes/s", atLeast: 0.9}

	compared = []figure{
		formation, vipFailover, firstWrite, serviceFailover, podFailover, writeThroughput,
		controlPlaneMemory, workerMemory, controlPlaneAnon, workerAnon, idleWrites, idleElections, mirroredWrites, mirroredPoolWrites,
		fewRoutes.requests, fewRoutes.memory, manyRoutes.requests, manyRoutes.memory,
	}
)

var results report

func record(t *testing.T, f figure, s side, sample float64) {
	t.Helper()
	t.Logf("%s of %s: %s %s", f.name, s, number(sample), f.unit)
	results.add(f, s, sample)
}

// A missed target is a result. Only a measurement that could not be taken fails the run.
func TestMain(m *testing.M) {
	flag.Parse()
	if *runs < 1 || *idle < 10*time.Second {
		fmt.Fprintln(os.Stderr, "give -runs of 1 or more, and -idle of 10s or more")
		os.Exit(2)
	}
	status := m.Run()
	fmt.Printf("\n%s\n", results.markdown(compared))
	if *output != "" {
		encoded, err := results.json()
		if err == nil {
			err = os.WriteFile(*output, append(encoded, '\n'), 0o644)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "cannot write the medians:", err)
			status = 1
		}
	}
	os.Exit(status)
}
