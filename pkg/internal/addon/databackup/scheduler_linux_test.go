package databackup

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

func TestAFailureEndsWhenTheBackupTurnsOutNotToBeDue(t *testing.T) {
	unreachable := errors.New("no route")
	for name, test := range map[string]struct {
		edit    func(*view)
		failure error
		stays   bool
	}{
		"its copy is found again":           {func(*view) {}, unreachable, false},
		"its place is still unread":         {func(v *view) { v.repositories = nil }, unreachable, true},
		"its copy is old":                   {func(v *view) { v.now = noon.Add(day) }, unreachable, true},
		"it only waits for a reboot":        {func(v *view) { v.now = noon.Add(day); v.nodes[0].LostAt = v.now }, unreachable, true},
		"older copies could not be deleted": {func(*view) {}, fmt.Errorf("%w: %w", errNotPruned, unreachable), true},
	} {
		v, failures, retries := daily(test.edit), map[string]error{"db": test.failure}, map[string]*retry{"db": {}}
		forgetNeedless(v, failures, retries)
		if failing := v.failing(failures); (failing.Code != "") != test.stays || (retries["db"] != nil) != test.stays {
			t.Errorf("%s: the cause is %q, and the retry %v", name, failing.Cause, retries["db"])
		}
	}
}

func TestACostlyFailureIsNotTriedAgainSoon(t *testing.T) {
	busy := &rpc.Refusal{Reason: "the volume is a plain folder, which has no snapshots, and it changed while it was read. " +
		"Stop its pods for one backup, and run `nodeinit volume restore` from that, which gives it a volume that has them"}
	for _, test := range []struct {
		err                error
		every, least, most time.Duration
	}{
		{errors.New("no route"), day, 0, time.Minute},
		{repository.ErrFull, day, costlyRetry, costlyRetry},
		{busy, day, costlyRetry, costlyRetry},
		{busy, time.Hour, time.Hour, time.Hour},
	} {
		r := retry{backoff: watch.Backoff(firstRetry, lastRetry)}
		if got := r.pauseAfter(test.err, test.every); got < test.least || got > test.most {
			t.Errorf("%.40v, with a period of %s: the pause is %s", test.err, test.every, got)
		}
	}
}
