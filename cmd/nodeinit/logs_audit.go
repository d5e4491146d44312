//go:build !node

package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

const auditUnit = "audit"

// showAudit joins the nodes' logs, since each has only the calls that it has answered.
func showAudit(cmd *cobra.Command, client *api.Client, nodes []api.Node, want api.LogSelection) error {
	var (
		mu     sync.Mutex
		lines  []string
		missed []string
		asking sync.WaitGroup
	)
	want.Unit = auditUnit
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	for _, node := range nodes {
		if node.Has(codeNodeSilent) {
			cmd.PrintErrf("%s is off, and its part is missing.\n", oneLine(node.Name))
			continue
		}
		from, to := io.Pipe()
		go func() { to.CloseWithError(client.Logs(ctx, node.Address, want, to)) }()
		asking.Go(func() {
			defer from.Close()
			scanner := bufio.NewScanner(from)
			for scanner.Scan() {
				mu.Lock()
				if want.Follow {
					_, _ = fmt.Fprintln(cmd.OutOrStdout(), scanner.Text())
				} else {
					lines = append(lines, scanner.Text()+"\n")
				}
				mu.Unlock()
			}
			mu.Lock()
			defer mu.Unlock()
			if err := scanner.Err(); (err != nil || want.Follow) && ctx.Err() == nil {
				missed = append(missed, fmt.Sprintf("%s (%v)", node.Name, cmp.Or(err, io.EOF)))
			}
			if want.Follow {
				cancel() // To go on without one node would look like the whole log.
			}
		})
	}
	asking.Wait()
	if slices.Sort(lines); want.Lines > 0 {
		lines = lines[max(len(lines)-want.Lines, 0):]
	}
	_, err := io.WriteString(cmd.OutOrStdout(), strings.Join(lines, ""))
	switch {
	case len(nodes) == 0:
		return errors.New("no node answers: run `nodeinit doctor`")
	case len(missed) > 0:
		return fmt.Errorf("a part is missing: %s", strings.Join(missed, ", "))
	}
	return err
}
