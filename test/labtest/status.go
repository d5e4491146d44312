//go:build linux

package labtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// Voters returns the names of the voters in a status, sorted.
func Voters(status api.Status) []string {
	var names []string
	for _, node := range status.Nodes {
		if node.Voter {
			names = append(names, node.Name)
		}
	}
	return names
}

// WaitStatus waits until the leader's status passes a check, and returns it.
func (c *Cluster) WaitStatus(what string, check func(api.Status) error) (status api.Status) {
	c.t.Helper()
	c.eventually(what, func(ctx context.Context) (err error) {
		if status, err = c.Lab.Status(ctx); err != nil {
			return err
		}
		if status.Leader == "" {
			return errors.New("there is no leader")
		}
		return check(status)
	})
	return status
}

// WaitVoters waits until exactly these nodes vote.
func (c *Cluster) WaitVoters(names ...string) {
	c.t.Helper()
	want := slices.Sorted(slices.Values(names))
	c.WaitStatus(fmt.Sprint("the voters are ", want), func(status api.Status) error {
		if got := Voters(status); !slices.Equal(got, want) {
			return fmt.Errorf("they are %v", got)
		}
		return nil
	})
}

// Holder returns the name of the node that holds the VIP, as soon as one does.
func (c *Cluster) Holder() string {
	c.t.Helper()
	return c.WaitStatus("a node holds the VIP", func(status api.Status) error {
		if status.VIP.Holder == "" {
			return errors.New("none does")
		}
		return nil
	}).VIP.Holder
}

// Node returns the leader's word on the node of that name.
func (c *Cluster) Node(name string) (node api.Node) {
	c.t.Helper()
	c.WaitStatus("the status lists "+name, func(status api.Status) error {
		var listed bool
		if node, listed = status.Node(name); !listed {
			return fmt.Errorf("it has %+v", status.Nodes)
		}
		return nil
	})
	return node
}

// WaitCondition waits until a machine reports a condition, with a remedy and with a cause that holds the text.
func (c *Cluster) WaitCondition(machine, code, text string) {
	c.t.Helper()
	address := c.Machine(machine).Address.String()
	c.eventually(fmt.Sprintf("%s reports %s: %s", machine, code, text), func(ctx context.Context) error {
		status, err := c.Lab.StatusFrom(ctx, machine)
		if err != nil {
			return err
		}
		for _, node := range status.Nodes {
			if node.Address == address && slices.ContainsFunc(node.Conditions, func(c api.Condition) bool {
				return c.Code == code && strings.Contains(c.Cause, text) && c.Remedy != ""
			}) {
				return nil
			}
		}
		return fmt.Errorf("the status is %+v", status)
	})
}

// WaitExec waits until a shell script succeeds on a machine, and returns its output.
func (c *Cluster) WaitExec(machine, script string) (output string) {
	c.t.Helper()
	c.Eventually(fmt.Sprintf("%q succeeds on %s", script, machine), func() (err error) {
		output, err = c.TryExec(machine, "sh", "-c", script)
		return err
	})
	return output
}

// Consistently fails as soon as check does, and otherwise returns once the time is over.
func (c *Cluster) Consistently(what string, period time.Duration, check func() error) {
	c.t.Helper()
	for began := time.Now(); ; time.Sleep(time.Second) {
		if err := check(); err != nil {
			c.t.Fatalf("after %.0f s it is no longer true that %s: %v", time.Since(began).Seconds(), what, err)
		}
		if time.Since(began) >= period {
			return
		}
	}
}

// HoldersOf names the machines that are on and have an address.
func (c *Cluster) HoldersOf(address string) string {
	c.t.Helper()
	return strings.Join(slices.DeleteFunc(c.Nodes(), func(node string) bool {
		return !c.Machine(node).On || c.Exec(node, "ip", "-o", "address", "show", "to", address) == ""
	}), " ")
}

// HolderOf waits until exactly one machine has an address.
func (c *Cluster) HolderOf(address string) (holder string) {
	c.t.Helper()
	c.Eventually("one node holds "+address, func() error {
		holder = c.HoldersOf(address)
		return Same(len(strings.Fields(holder)), 1)
	})
	return holder
}

// WaitConsole returns within milliseconds of a text appearing on a machine's console.
func (c *Cluster) WaitConsole(machine, text string) {
	c.t.Helper()
	path := c.Machine(machine).Console
	c.do(func(ctx context.Context) error {
		for ; ; time.Sleep(20 * time.Millisecond) {
			console, _ := os.ReadFile(path)
			if err := Holds(string(console), text); err == nil || ctx.Err() != nil {
				return err
			}
		}
	})
}

// WaitSilent waits until the leader has noticed that a node is gone.
func (c *Cluster) WaitSilent(name string) {
	c.t.Helper()
	c.WaitStatus(name+" is silent", func(s api.Status) error {
		node, _ := s.Node(name)
		return Same(node.Has("NodeSilent"), true)
	})
}
