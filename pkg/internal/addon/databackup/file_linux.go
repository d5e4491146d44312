package databackup

import (
	"context"
	"net/http"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

// saveToFile goes on past an item that fails: one machine that is off must not cost the backup of all others.
func (c *coordinator) saveToFile(ctx context.Context, order api.SaveOrder, caller http.RoundTripper, progress *watch.Value[rpc.Progress]) (saved api.SavedData, _ error) {
	items, _, err := c.look(ctx)
	if err != nil {
		return saved, err
	}
	file := place{name: filePlace, store: repository.OfCaller(caller)}
	for _, it := range items {
		if it.excluded != "" {
			saved.Missed = append(saved.Missed, leftOut(it))
		}
		if it.excluded != "" || it.idle {
			continue
		}
		if !order.DryRun {
			_, err = c.backUp(ctx, it, c.newRepository(it.subject, file), 1, noting(progress, "copying the "+it.String()))
		}
		if err != nil {
			saved.Missed = append(saved.Missed, api.Uncopied{What: it.String(), Why: err.Error()})
		} else {
			saved.Saved = append(saved.Saved, it.String())
		}
	}
	return saved, ctx.Err()
}
