package config

import "github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"

// Install tells an installer where the system goes.
type Install struct {
	Disk DiskMatch
	// Erase lets it overwrite what that disk holds, unless that is nodeinit.
	Erase bool
}

func (c *Config) decodeInstall(v yamlnode.Value) error {
	err := decodeKeys(v, map[string]func(yamlnode.Value) error{
		"disk": c.Install.Disk.decode,
		"erase": func(v yamlnode.Value) (err error) {
			c.Install.Erase, err = v.Bool()
			return err
		},
	})
	if err == nil && c.Install.Erase && c.Install.Disk == (DiskMatch{}) {
		return v.Errorf("erase needs the disk that it is for: add one, as in `disk: {serial: S4EVNX0N}`")
	}
	return err
}

func encodeInstall(c Config) any {
	if c.Install.Disk == (DiskMatch{}) {
		return object{}
	}
	return given(object{"disk": c.Install.Disk.encode(), "erase": c.Install.Erase})
}

func (c *Config) decodeNetboot(v yamlnode.Value) (err error) {
	c.Netboot, err = v.Bool()
	return err
}
