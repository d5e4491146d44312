package notice

import (
	"context"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/console"
)

const (
	// consolePause lets the states of a moment go by unprinted.
	consolePause = time.Second
	// reminder is for whoever plugs in a serial cable later.
	reminder = time.Minute
)

// Console prints each notice on the screen and on the serial consoles.
type Console struct{ Notice *watch.Value[Notice] }

// Run prints until ctx ends.
func (c *Console) Run(ctx context.Context) error {
	for printed := ""; watch.Wait(ctx, consolePause); {
		notice, changed := c.Notice.Watch()
		if text := notice.String(); text != printed || notice.obstacle().Code != "" {
			console.Print("\n--- nodeinit ---\n" + text + "\n")
			printed = text
		}
		watch.Wait(ctx, reminder, changed)
	}
	return nil
}
