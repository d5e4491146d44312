package wire

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
)

// NodeOrder is the message of RouteRemove, RouteReboot, RouteShutdown and RouteRename.
type NodeOrder struct {
	Name    string `json:"name"`
	NewName string `json:"newName,omitempty"`
	// Reset makes a removed machine wipe itself and come back blank.
	Reset bool `json:"reset,omitempty"`
	// NoDrain skips the drain.
	NoDrain bool `json:"noDrain,omitempty"`
	// Force skips the drain too, lets the only voter reboot, and lets a reset wipe volumes.
	Force bool `json:"force,omitempty"`
}

// Audit words it for the log.
func (o NodeOrder) Audit() (what string, changes bool) {
	return fmt.Sprintf("node=%s reset=%t force=%t", strings.TrimSuffix(o.Name+"->"+o.NewName, "->"), o.Reset, o.Force), true
}

// Stakes is the answer on RouteStakes: what a command may cost, each as NAMESPACE/NAME.
type Stakes struct {
	Claims []string `json:"claims,omitempty"`
	// Pods have a controller that makes them again, and BarePods have none.
	Pods     []string `json:"pods,omitempty"`
	BarePods []string `json:"barePods,omitempty"`
	// RunOnce are the BarePods that do not even start again after a reboot.
	RunOnce []string `json:"runOnce,omitempty"`
}

// UpgradeOrder is the message of RouteUpgrade.
type UpgradeOrder struct {
	// Labels are those of the bundles.
	Labels   [][]byte        `json:"labels,omitempty"`
	Rollback bool            `json:"rollback,omitempty"`
	Options  rollout.Options `json:"options"`
	DryRun   bool            `json:"dryRun,omitempty"`
}

// Audit words it for the log.
func (o UpgradeOrder) Audit() (what string, changes bool) {
	return fmt.Sprint("rollback=", o.Rollback), !o.DryRun
}

// JoinTokenOrder is the message of RouteJoinToken.
type JoinTokenOrder struct {
	Lifetime time.Duration `json:"lifetime"`
}

// JoinToken is what kubeadm needs to join a machine.
type JoinToken struct {
	Server  string    `json:"server"`
	Token   string    `json:"token"`
	CAHash  string    `json:"caHash"`
	Expires time.Time `json:"expires"`
}

// Recovered is the answer on RouteRecover and RouteRestore.
type Recovered struct {
	// Epoch is the least that the cluster will have once it is back.
	Epoch int64 `json:"epoch"`
}
