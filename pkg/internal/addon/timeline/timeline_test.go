package timeline

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
)

type fakeNotes struct {
	value    []byte
	revision int64
	// failures are the answers to the next writes.
	failures []error
}

func (n *fakeNotes) Note(context.Context, string) ([]byte, int64, error) {
	return n.value, n.revision, nil
}

func (n *fakeNotes) PutNote(ctx context.Context, _ string, value []byte, _ int64) (_ int64, err error) {
	if len(n.failures) > 0 {
		err, n.failures = n.failures[0], n.failures[1:]
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		n.value, n.revision = value, n.revision+1
	}
	return n.revision, err
}

func TestABurstIsOneWriteAndATermsLastEventIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notes := &fakeNotes{failures: []error{datastore.ErrChanged, errors.New("no quorum")}}
		k, events := keeper{notes}, make(chan api.Event, 2*maxEvents)
		for i := range 2 * maxEvents {
			events <- api.Event{Time: time.Now(), What: strconv.Itoa(i), Why: strings.Repeat("\x1b", 9999)}
		}
		ctx, endTerm := context.WithCancel(t.Context())
		go k.keep(ctx, events)
		watchtest.Pass(time.Hour)
		events <- api.Event{Time: time.Now(), What: "the last"}
		endTerm()
		synctest.Wait()
		kept, writes, err := k.load(t.Context())
		if err != nil || writes != 2 || len(kept.Events) != maxEvents {
			t.Fatalf("%d writes left %d events: %v", writes, len(kept.Events), err)
		}
		if first, last := kept.Events[0], kept.Events[maxEvents-1]; first.What != "301" || first.Why != strings.Repeat(" ", maxText) || last.What != "the last" {
			t.Errorf("it has %q to %q", first, last)
		}
	})
}
