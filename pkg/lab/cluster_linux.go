package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// askTimeout bounds one question to a node. An emulated one is slow.
func askTimeout(m machineRecord) time.Duration {
	if m.Kind == QEMU {
		return 30 * time.Second
	}
	return 5 * time.Second
}

// Config returns the nodeinit block of the lab's seed.
func (l *Lab) Config() (config.Config, error) { return readConfig(l.SeedDir()) }

func readConfig(dir string) (config.Config, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return config.Config{}, err
	}
	// Only the seed's own files: commands on the client leave others here.
	files := seed.Files{}
	for _, entry := range entries {
		switch name := entry.Name(); name {
		case "user-data", "vendor-data", "meta-data", "nodeinit.yaml":
			if files[name], err = os.ReadFile(filepath.Join(dir, name)); err != nil {
				return config.Config{}, err
			}
		}
	}
	parsed, err := seed.Parse(files)
	if err != nil {
		return config.Config{}, fmt.Errorf("%s: %w", dir, err)
	}
	return parsed.Config, nil
}

func (l *Lab) standing(m machineRecord, lab config.Config) standing {
	cfg, err := readConfig(l.machineSeed(m.Name))
	if err != nil {
		return outsider
	}
	history, _ := seed.ReadHistory(l.SeedDir(), lab) // ask reports a failure.
	return standingOf(cfg, lab, history.Former...)
}

// members returns the machines of the lab's cluster that are on and plugged in.
func (l *Lab) members(r record) ([]machineRecord, error) {
	cfg, err := l.Config()
	if err != nil {
		return nil, err
	}
	var members []machineRecord
	for _, m := range r.Machines {
		if l.standing(m, cfg) != outsider && l.driver(r, m).Running() && !l.network().IsCut(m.Name) {
			members = append(members, m)
		}
	}
	if len(members) == 0 {
		return nil, errors.New("no machine with the lab's seed is on and plugged in; see `nodeinit lab status`")
	}
	return members, nil
}

// question is a method of the management API's client.
type question[T any] func(*api.Client, context.Context, string) (T, error)

// ask uses the machine's own seed, so that it also works for one of another cluster.
func ask[T any](ctx context.Context, l *Lab, m machineRecord, q question[T]) (answer T, err error) {
	cfg, err := l.Config()
	if err != nil {
		return answer, err
	}
	history, err := seed.ReadHistory(l.SeedDir(), cfg)
	if err != nil {
		return answer, err
	}
	if own, err := readConfig(l.machineSeed(m.Name)); err == nil && standingOf(own, cfg, history.Former...) == outsider {
		cfg, history = own, seed.History{}
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout(m))
	defer cancel()
	dial := l.DialContext
	if m.Site == Edge {
		r, err := l.load()
		if err != nil {
			return answer, err
		}
		dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return l.driver(r, m).Dial(ctx, network, fmt.Sprint("127.0.0.1:", cluster.ManagementPort))
		}
	}
	// Machines lose power without a goodbye, so no connection outlives its question.
	client, err := api.NewClient(cfg, func(dialCtx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(dialCtx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	})
	if err == nil {
		err = client.UseHistory(history)
	}
	if err != nil {
		return answer, err
	}
	return q(client, ctx, m.Address.String())
}

// askMembers asks all at once. It returns the first good answer, or else any answer.
func askMembers[T any](ctx context.Context, l *Lab, q question[T], good func(T) bool) (answer T, err error) {
	r, err := l.loadRunning()
	if err != nil {
		return answer, err
	}
	members, err := l.members(r)
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan T, len(members))
	var failures error
	go func() {
		defer close(answers)
		failures = each(members, func(m machineRecord) error {
			answer, err := ask(ctx, l, m, q)
			if err == nil {
				answers <- answer
			}
			return err
		})
	}()
	answered := false
	for answer = range answers {
		if answered = true; good(answer) {
			break
		}
	}
	if !answered {
		return answer, fmt.Errorf("no node gave an answer; see `nodeinit lab console NODE`\n%w", failures)
	}
	return answer, nil
}

// Status returns the status of the lab's cluster, from a node that is in it if there is one.
func (l *Lab) Status(ctx context.Context) (api.Status, error) {
	return askMembers(ctx, l, (*api.Client).Status, func(status api.Status) bool { return status.ClusterID != "" })
}

// StatusFrom returns the status as one machine sees it.
func (l *Lab) StatusFrom(ctx context.Context, name string) (api.Status, error) {
	r, err := l.loadRunning()
	if err != nil {
		return api.Status{}, err
	}
	machines, err := r.find(name)
	if err != nil {
		return api.Status{}, err
	}
	return ask(ctx, l, machines[0], (*api.Client).Status)
}

// ClusterKubeconfig returns a kubeconfig as the cluster gives it out. It works
// on the Client, and with DialContext.
func (l *Lab) ClusterKubeconfig(ctx context.Context) ([]byte, error) {
	return askMembers(ctx, l, (*api.Client).Kubeconfig, func([]byte) bool { return true })
}
