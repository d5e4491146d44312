package placement

import "github.com/nodeinit/nodeinit/pkg/internal/addon"

// Addon declares it.
var Addon = addon.Addon{Objects: addObjects, Controller: run}
