package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
)

const (
	readyInterval   = 300 * time.Millisecond
	vmReadyInterval = 15 * time.Second
)

// VMWait is how long a lab with a VM may take to get ready. It leaves room for an emulated armv7 founder on a slow host.
const VMWait = 30 * time.Minute

// WaitReady waits for the members that are on and plugged in: all are Ready,
// the voters are as many as the seed implies, and cluster DNS answers on each.
// If the context ends first, the error says what was missing, node by node.
// A progress function, if given, gets each new summary of that.
func (l *Lab) WaitReady(ctx context.Context, progress func(string)) error {
	var last *notReadyError
	for {
		err := l.checkReady(ctx)
		missing, waiting := errors.AsType[*notReadyError](err)
		if !waiting {
			return err
		}
		// A check that the deadline cut short says nothing about the cluster.
		if ctx.Err() == nil || last == nil {
			if progress != nil && (last == nil || last.summary != missing.summary) {
				progress(missing.summary)
			}
			last = missing
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the cluster is not ready (%w): %w", context.Cause(ctx), last)
		case <-time.After(l.readyInterval()):
		}
	}
}

// readyInterval is long while a VM runs, since each question costs an emulated machine a good part of a second.
func (l *Lab) readyInterval() time.Duration {
	machines, _ := l.Machines() // The next check reports a failure.
	if slices.ContainsFunc(machines, func(m MachineStatus) bool { return m.On && m.Kind == QEMU }) {
		return vmReadyInterval
	}
	return readyInterval
}

// notReadyError is a state that waiting may change.
type notReadyError struct {
	summary string
	details []string
}

func (e *notReadyError) Error() string {
	return strings.Join(append([]string{e.summary}, e.details...), "\n")
}

// view is one machine's answer to the question for its status.
type view struct {
	name, address string
	status        api.Status
	err           error
}

func (l *Lab) checkReady(ctx context.Context) error {
	r, err := l.loadRunning()
	if err != nil {
		return err
	}
	cfg, err := l.Config()
	if err != nil {
		return err
	}
	members, err := l.members(r)
	if err != nil {
		return err
	}
	if err := l.checkVMsByHearsay(ctx, members); err != nil {
		return err
	}
	// Each is asked itself, since Kubernetes calls a node Ready for a while after it has died.
	views := make([]view, len(members))
	_ = each(members, func(m machineRecord) error {
		status, err := ask(ctx, l, m, (*api.Client).Status)
		views[slices.Index(members, m)] = view{name: m.Name, address: m.Address.String(), status: status, err: err}
		return nil
	})
	eligible := 0
	for _, m := range members {
		if l.standing(m, cfg) == mayVote {
			eligible++
		}
	}
	if err := checkReady(views, impliedVoters(eligible, cfg.ControlPlanes)); err != nil {
		return err
	}
	if err := each(members, func(m machineRecord) error { return l.askDNS(ctx, r, m, dnsOf(views[slices.Index(members, m)])) }); err != nil {
		return &notReadyError{summary: "all nodes are Ready, but cluster DNS does not answer yet", details: []string{err.Error()}}
	}
	return nil
}

// checkVMsByHearsay spares VMs the question for as long as a container knows that one of them is not Ready.
func (l *Lab) checkVMsByHearsay(ctx context.Context, members []machineRecord) error {
	i := slices.IndexFunc(members, func(m machineRecord) bool { return m.Kind == Container })
	if i < 0 || !slices.ContainsFunc(members, func(m machineRecord) bool { return m.Kind == QEMU }) {
		return nil
	}
	status, _ := ask(ctx, l, members[i], (*api.Client).Status) // Without an answer, each is asked.
	for _, m := range members {
		v := view{name: m.Name, address: m.Address.String(), status: status}
		if own := ownNode(v); m.Kind == QEMU && status.Leader != "" && own.Boot != "" && !own.Ready {
			return checkReady([]view{v}, 0)
		}
	}
	return nil
}

// checkReady returns nil if the views show one settled cluster with at least that
// many voters. There may be more: a voter that is off stays a voter for a while.
func checkReady(views []view, wantVoters int) error {
	var details []string
	ready, voters, clusters := 0, 0, map[string]bool{}
	for _, v := range views {
		if v.err != nil {
			details = append(details, fmt.Sprintf("%s: no answer: %v\n  See `nodeinit lab console %[1]s`.", v.name, v.err))
			continue
		}
		if v.status.ClusterID != "" {
			clusters[v.status.ClusterID] = true
		}
		voters = max(voters, len(slices.DeleteFunc(slices.Clone(v.status.Nodes), func(node api.Node) bool { return !node.Voter })))
		self := ownNode(v)
		if self.Ready && v.status.ClusterID != "" {
			ready++
			details = append(details, v.name+": Ready")
		} else {
			details = append(details, v.name+": not Ready")
		}
		for _, condition := range self.Conditions {
			details = append(details, fmt.Sprintf("  %s: %s\n    %s", condition.Code, condition.Cause, condition.Remedy))
		}
	}
	summary := fmt.Sprintf("%d of %d nodes Ready, %d of %d voters", ready, len(views), voters, wantVoters)
	if len(clusters) > 1 {
		summary += fmt.Sprintf(", in %d different clusters", len(clusters))
	}
	if ready == len(views) && voters >= wantVoters && voters%2 == 1 && len(clusters) == 1 {
		return nil
	}
	return &notReadyError{summary: summary, details: details}
}

// ownNode finds the machine in its own status. It goes by address, since a
// seed may give any name, and prefers a Ready entry to one that a former disk left.
// The cluster does not know an edge node's address, so that goes by name.
func ownNode(v view) (self api.Node) {
	for _, node := range v.status.Nodes {
		if (node.Address == v.address || node.Role == api.RoleEdge && node.Name == v.name) && !self.Ready {
			self = node
		}
	}
	return self
}
