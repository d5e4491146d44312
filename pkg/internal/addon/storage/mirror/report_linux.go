package mirror

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
)

// report returns whether the leader has just given leave to go on alone.
func (h *holder) report(ctx context.Context, v arbiter.View) (granted bool) {
	sent := message{Report: v.Report()}
	h.mu.Lock()
	if sent.Grown = h.grown; h.problem != nil {
		sent.Problem = fmt.Sprintf("%.400v", h.problem)
	}
	h.mu.Unlock()
	period := urgentPeriod
	if own, _ := v.Record.Sides(h.Folder); own == nil && !v.Asked || v.State.InSync() && !sent.Alone && v.Record.Copies[0].Current == v.Record.Copies[1].Current {
		period = calmPeriod
	}
	gist := sent
	gist.State.Behind = 0
	if gist.Report == h.told.Report && gist.Problem == h.told.Problem && gist.Grown == h.told.Grown && time.Since(h.toldAt) < period {
		return false
	}
	if h.unsettled && v.Data == arbiter.Present && h.image != "" {
		last, _, _ := keptFile(string(h.image)).Load() // One that was never stored shows nothing later.
		sent.Sealed, sent.Shows = last.Sealed, true
	}
	if v.Data == arbiter.Present {
		sent.Used, sent.Outline = h.image.used(), h.outline
		if v.State != (arbiter.State{}) || h.image == "" {
			h.whole = nil
		} else if h.whole == nil {
			h.whole = new(h.image.checkWhole(ctx) == nil)
		}
		sent.Whole = h.whole != nil && *h.whole
	}
	answer, err := h.ask(ctx, sent)
	h.told, h.toldAt = gist, time.Now()
	if err != nil {
		slog.Debug("cannot report on a mirrored volume", "folder", h.Folder, "error", err)
		return false
	}
	if h.unsettled = answer.Unsettled; !h.unsettled {
		granted, answer.Granted = answer.Granted, false
		h.hear(answer)
	}
	return granted
}

// ask goes on watching the kernel, since a disk that fails must not wait for the leader.
func (h *holder) ask(ctx context.Context, sent message) (answer order, err error) {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		answer, err = h.node.ask(ctx, sent)
	}()
	for {
		if arbiter.Next(h.look()) == arbiter.Freeze {
			_ = h.slot.freeze(ctx) // The round tries again, and says what is wrong.
		}
		select {
		case <-answered:
			return answer, err
		case <-time.After(lookPeriod):
		}
	}
}

func (h *holder) hear(answer order) {
	if own, _ := answer.Record.Sides(h.Folder); own != nil && h.image != "" {
		// Another secret may mean another token, and the old seal would no longer open.
		if last, _, _ := keptFile(string(h.image)).Load(); last.Serial != answer.Record.Serial || answer.Secret != h.Order.Secret {
			// A full disk must not freeze the volume. The record only matters after a restore of etcd.
			if err := keptFile(string(h.image)).Save(kept{Serial: answer.Record.Serial, Current: own.Current, Sealed: answer.Sealed}); err != nil {
				slog.Debug("cannot store a mirrored volume's record", "folder", h.Folder, "error", err)
			}
		}
	}
	answer.Sealed = nil
	if h.Order = answer; h.slot != nil {
		_ = h.slot.tenancyFile().Save(h.tenancy) // Without, the next run asks the leader first.
	}
}
