//go:build linux

package container

import (
	"context"
	"fmt"
	"os"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/disk"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

// lentLoop has the number of the one loop device that the machine may use, as it does for its volumes.
func (m Machine) lentLoop() state.File[int] {
	return state.File[int]{Path: m.path("loop.json"), Format: 1}
}

func (m Machine) lendLoop() (device string, _ error) {
	number, err := disk.LendLoop()
	if err != nil {
		return "", fmt.Errorf("making a loop device: %w", err)
	}
	return disk.LoopPath(number), m.lentLoop().Save(number)
}

func (m Machine) takeLoopBack(ctx context.Context) error {
	number, lent, err := m.lentLoop().Load()
	if !lent {
		return err
	}
	// The record goes first: afterwards another machine may get that number.
	if err := os.Remove(m.lentLoop().Path); err != nil {
		return err
	}
	if err := proc.Poll(ctx, func() (bool, error) { return disk.RemoveLoop(number) }); err != nil {
		return fmt.Errorf("removing %s: %w", disk.LoopPath(number), err)
	}
	return nil
}
