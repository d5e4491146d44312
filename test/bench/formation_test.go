//go:build bench && linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	pollPeriod       = 200 * time.Millisecond
	formationTimeout = 6 * time.Minute
)

// probePod asks without waiting for the last answer, since a question that comes too early is lost.
const probePod = `{"metadata": {"name": "probe"}, "spec": {"terminationGracePeriodSeconds": 0, "tolerations": [{"operator": "Exists"}],
	"containers": [{"name": "main", "image": "` + labtest.Toolbox + `", "command": ["sh", "-c",
		"until [ -e /dev/shm/done ]; do (nslookup -type=a kubernetes.default.svc.cluster.local. >/dev/null 2>&1 && echo resolved && >/dev/shm/done) & sleep 0.2; done; exec sleep 1000"]}]}}`

// formed is a cluster of either side.
type formed struct {
	*labtest.Cluster
	contender
	t      *testing.T
	config *rest.Config
	api    apiClient
}

// poll returns when check first passed.
func poll(ctx context.Context, what string, check func() error) (time.Time, error) {
	for {
		err := check()
		if err == nil {
			return time.Now(), nil
		}
		select {
		case <-ctx.Done():
			return time.Time{}, fmt.Errorf("waiting until %s: %w", what, err)
		case <-time.After(pollPeriod):
		}
	}
}

// form powers three blank machines on, and returns how long they took to be a working cluster. That has come to rest by then.
func form(t *testing.T, s side) (formed, time.Duration) {
	f := formed{contender: newContender(t, s), t: t}
	f.Cluster = labtest.Up(t, "3", f.machines()...)
	f.Timeout = formationTimeout
	settleDisks()
	ctx, cancel := context.WithTimeout(t.Context(), formationTimeout)
	defer cancel()
	work, waiting := errgroup.WithContext(ctx)

	began := time.Now()
	f.On(lab.SameAddress, voters...)
	f.config = f.found(f.Cluster, work)
	f.api = newAPIClient(t, f.config, true)
	var voting, ready, resolved time.Time
	work.Go(func() (err error) {
		voting, err = poll(waiting, "three nodes vote", func() error {
			count, err := f.countVoters(f.Cluster)
			return errors.Join(err, labtest.Same(count, len(voters)))
		})
		return err
	})
	work.Go(func() (err error) {
		ready, err = poll(waiting, "all are Ready", func() error { return f.api.nodesReady(waiting, len(voters)) })
		return err
	})
	work.Go(func() (err error) {
		resolved, err = f.resolveInAPod(waiting)
		return err
	})
	labtest.Must(t, work.Wait())
	t.Logf("three voters after %.1f s, all Ready after %.1f s, a Service resolved after %.1f s",
		voting.Sub(began).Seconds(), ready.Sub(began).Seconds(), resolved.Sub(began).Seconds())

	_, err := f.api.do(ctx, http.MethodDelete, namespace+"/pods/probe", "")
	labtest.Must(t, err)
	f.awaitRest()
	return f, slices.MaxFunc([]time.Time{voting, ready, resolved}, time.Time.Compare).Sub(began)
}

// resolveInAPod takes the time from the pod's log, which may be readable only later.
func (f formed) resolveInAPod(ctx context.Context) (resolved time.Time, err error) {
	if _, err := poll(ctx, "a pod is accepted", func() error {
		_, err := f.api.do(ctx, http.MethodPost, namespace+"/pods", probePod)
		if err != nil && strings.Contains(err.Error(), "AlreadyExists") {
			return nil
		}
		return err
	}); err != nil {
		return resolved, err
	}
	_, err = poll(ctx, "a pod has resolved a Service", func() error {
		log, err := f.api.do(ctx, http.MethodGet, namespace+"/pods/probe/log?timestamps=true", "")
		if stamp, _, found := strings.Cut(string(log), " resolved"); found {
			resolved, err = time.Parse(time.RFC3339Nano, stamp)
			return err
		}
		return errors.Join(err, fmt.Errorf("its log is %q", log))
	})
	return resolved, err
}

// awaitRest waits until nothing is starting any more.
func (f formed) awaitRest() {
	f.Eventually("all pods are ready", func() error { return f.api.podsReady(f.t.Context()) })
	if f.side() == ours {
		f.WaitReady()
	}
}

// addWorker returns the machine, and its time from power-on until it is Ready.
func (f formed) addWorker() (string, time.Duration) {
	options := f.machines()
	if f.side() == ours {
		options = append(options, labtest.Set("role=worker"))
	}
	worker := f.Add("1", options...)[0]
	settleDisks()
	ctx, cancel := context.WithTimeout(f.t.Context(), f.Timeout)
	defer cancel()
	began := time.Now()
	f.On(lab.SameAddress, worker)
	f.join(f.Cluster, worker)
	ready, err := poll(ctx, "the worker is Ready", func() error { return f.api.nodesReady(ctx, len(voters)+1) })
	labtest.Must(f.t, err)
	f.awaitRest()
	return worker, ready.Sub(began)
}
