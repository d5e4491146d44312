package tolerations

import (
	"context"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
)

// Addon declares it.
var Addon = addon.Addon{Controller: func(ctx context.Context, c addon.Controllers) error {
	return Run(ctx, c.Client)
}}
