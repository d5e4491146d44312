package keys

import (
	"cmp"
	"encoding/base64"
	"fmt"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/hostname"
	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/netplan"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

type object = map[string]any

var forAll = config.Traits{Workers: true}

// hostKeys declares cloud-init's keys. Its entries name no fields, so that none can leave out its scope.
var hostKeys = []Key{
	{"ssh_authorized_keys", config.Machine, forAll, getRootKeys, setRootKeys},
	{"users", config.Machine, forAll, getUsers, setUsers},
	{"timezone", config.Machine, forAll, func(s *seed.Seed) (any, error) { return s.Host.Timezone, nil }, setTimezone},
	{"ntp", config.Machine, forAll, getNTP, setNTP},
	// Programs read the system's authorities once, the daemon among them.
	{"ca_certs", config.Machine, config.Traits{Workers: true, Reboots: true}, getTrust, setTrust},
	{Files, config.Machine, config.Traits{Secret: true}, getFiles, setFiles},
	{FQDN, config.Machine, config.Traits{Workers: true, Local: true, Own: true}, func(s *seed.Seed) (any, error) { return s.Host.FQDN, nil }, setFQDN},
	// Only a boot takes away the bonds, bridges and routes of an earlier one.
	{Network, config.Machine, config.Traits{Workers: true, Local: true, Secret: true, Reboots: true}, getNetwork, setNetwork},
}

func list[T any](items []T) []T { return append([]T{}, items...) }

func getRootKeys(s *seed.Seed) (any, error) { return list(s.Host.RootKeys), nil }

func setRootKeys(s *seed.Seed, v yamlnode.Value) error {
	keys, mistake, err := hostconf.ReadKeys(v)
	s.Host.RootKeys = keys
	return cmp.Or(err, mistake)
}

func getUsers(s *seed.Seed) (any, error) {
	var users []object
	for _, user := range s.Host.Users {
		users = append(users, object{"name": user.Name, "sudo": user.Sudo, "ssh_authorized_keys": list(user.Keys)})
	}
	return users, nil
}

func setUsers(s *seed.Seed, v yamlnode.Value) (err error) {
	s.Host.Users, err = hostconf.ReadUsers(v, new(hostconf.Notes))
	return err
}

func setTimezone(s *seed.Seed, v yamlnode.Value) (err error) {
	s.Host.Timezone, err = hostconf.ReadTimezone(v)
	return err
}

func getNTP(s *seed.Seed) (any, error) { return object{"servers": list(s.Host.NTP)}, nil }

func setNTP(s *seed.Seed, v yamlnode.Value) (err error) {
	s.Host.NTP, err = hostconf.ReadNTP(v, new(hostconf.Notes))
	return err
}

func getTrust(s *seed.Seed) (any, error) {
	return object{"trusted": list(s.Host.Trust.Trusted), "remove_defaults": s.Host.Trust.RemoveDefaults}, nil
}

func setTrust(s *seed.Seed, v yamlnode.Value) (err error) {
	s.Host.Trust, err = hostconf.ReadTrust(v)
	return err
}

func getFiles(s *seed.Seed) (any, error) {
	var files []object
	for _, f := range s.Host.Files {
		files = append(files, object{
			"path": f.Path, "permissions": fmt.Sprintf("%04o", f.Mode), "owner": f.Owner, "append": f.Append,
			"encoding": "b64", "content": base64.StdEncoding.EncodeToString(f.Content),
		})
	}
	return files, nil
}

func setFiles(s *seed.Seed, v yamlnode.Value) (err error) {
	s.Host.Files, err = hostconf.ReadFiles(v, new(hostconf.Notes))
	return err
}

func setFQDN(s *seed.Seed, v yamlnode.Value) (err error) {
	s.Host.FQDN, err = hostname.Read(v)
	return err
}

// getNetwork keeps the text, since JSON would give some of netplan's values another type.
func getNetwork(s *seed.Seed) (any, error) {
	if s.Host.Network == nil {
		return "", nil
	}
	file, err := s.Host.Network.File()
	return string(file), err
}

func setNetwork(s *seed.Seed, v yamlnode.Value) error {
	text, err := v.Verbatim()
	if err != nil {
		return err
	}
	documents, err := new(yamlnode.Parser).Parse(Network, text)
	if len(documents) > 0 {
		s.Host.Network, err = netplan.Read(documents[0])
	}
	return err
}
