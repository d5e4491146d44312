package storage

import (
	_ "embed"
	"errors"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
)

var (
	//go:embed objects.yaml
	classTemplate string
	//go:embed driver.yaml
	driverTemplate string
)

// addObjects keeps the driver even with local-path disabled, for the volumes that exist.
func addObjects(objects *managed.Objects, config component.AddonsConfig) error {
	values := struct{ Provisioner, Driver, NativeLabel, Mirrored, Mirrorer string }{Provisioner, driverName, kube.NativeLabel, mirror.Class, mirror.Provisioner}
	return errors.Join(managed.Add(objects, true, values, driverTemplate), managed.Add(objects, config.Settings.Has(cluster.LocalPath), values, classTemplate))
}
