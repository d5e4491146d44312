//go:build !node

package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// describeRotation is the question. After a theft it lists all that will get or keep a way in.
func describeRotation(status api.Status, access api.Access, sshKeys []string, stolen bool) string {
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(oneLine(fmt.Sprintf(format, args...)) + "\n") }
	line("The token and every key will be replaced. Pods keep running. Every kubeconfig, and every copy of the seed but this one, will stop working.")
	var off []string
	voters := 0
	for _, node := range status.Nodes {
		if node.Has(codeNodeSilent) {
			off = append(off, node.Name)
		} else if node.Voter {
			voters++
		}
	}
	switch {
	case stolen:
		line("The old keys stop counting at once, so the API is away until every voter has restarted it.")
		line("These nodes are kept, and get the new token. Any other is removed:")
		for _, node := range status.Nodes {
			line("  %s, %s at %s, ID %.12s", node.Name, node.Role, node.Address, node.ID)
		}
		line("These people are kept, and each needs a new kubeconfig:")
		for _, c := range access.Credentials {
			line("  %s, %s", c.User, strings.TrimSuffix(c.Role+" in "+c.Namespace, " in "))
		}
		if len(sshKeys) > 0 {
			line("The seed's SSH keys are kept. If one was stolen too, answer no, take it out and run `nodeinit apply` first: it could read the new token.")
		}
		line("To leave one out, answer no, and run `nodeinit node remove` or `nodeinit access revoke` first.")
	case voters == 1:
		line("There is one voter, so the API is away each of the three times that it restarts.")
	}
	if len(off) > 0 {
		line("Off: %s. Whoever has such a machine's disk will get the new token. If one is lost or stolen, answer no, and run `nodeinit node remove` first.", strings.Join(off, ", "))
	}
	if len(access.ForeignNodes) > 0 {
		line("These have joined by kubeadm, and will be locked out until they join again: %s.", strings.Join(access.ForeignNodes, ", "))
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// describeRotated says what is left to do.
func describeRotated(status api.Status, access api.Access, stolen bool) string {
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(oneLine(fmt.Sprintf(format, args...)) + "\n") }
	line("The token and every key have been replaced. Copy the seed's folder to wherever you keep it, and take a new backup.")
	if behind := status.Rotation.Behind; len(behind) > 0 {
		line("Off, and to catch up when back: %s.", strings.Join(behind, ", "))
	}
	var waiting []string
	for _, c := range access.Credentials {
		if c.State == api.CredentialReplaced {
			waiting = append(waiting, c.User)
		}
	}
	if len(waiting) > 0 {
		line("Give a new kubeconfig to %s: `nodeinit kubeconfig --user NAME` keeps the role.", strings.Join(slices.Compact(waiting), ", "))
	}
	if len(access.ForeignNodes) > 0 {
		line("For each of %s, run `nodeinit node remove`, `kubeadm reset` and `nodeinit join-command`.", strings.Join(access.ForeignNodes, ", "))
	}
	if stolen {
		line("This cannot undo what was done with the old keys:")
		line("  Secrets may have been read, also from backups. Replace what is in them, and the S3 keys, passwords and notify URLs in the seed.")
		line("  Workloads may have been planted, and a privileged one can read the new token. Look through `kubectl get pods,cronjobs -A`,")
		line("  `nodeinit logs audit` and `nodeinit config history`. If you find anything, remove it and rotate again.")
		line("  Pods trust the old CA for as long as they run, and so do nodes that are off. Restart the first, and switch the others on, soon.")
		line("  Devices trust the old root for names under .local until you remove it there. `nodeinit ca` prints the new one.")
	}
	return text.String()
}

// formatRotation is empty once every node has the newest token.
func formatRotation(r *api.Rotation) string {
	switch {
	case r == nil:
	case r.Step != "":
		return fmt.Sprintf("\nThe keys are being replaced (%s). It waits for %s.\n", oneLine(r.Step), oneLine(r.Waiting))
	case len(r.Behind) > 0:
		return "\nYet to get the new token: " + oneLine(strings.Join(r.Behind, ", ")) + ".\n"
	}
	return ""
}
