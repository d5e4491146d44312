package seed

import (
	"cmp"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/netplan"
)

// Mistake is an error in one of cloud-init's keys, or in a chart's file. That key, or of SSH keys that line, or that chart, is not acted on, and the rest of the seed is.
type Mistake struct {
	// Key is the top-level key, or network-config.
	Key string
	// Message starts with the file and the line.
	Message string
}

func (m Mistake) Error() string { return m.Message }

// gathering is a seed while its sources are read, the most important first.
type gathering struct {
	*Seed
	notes hostconf.Notes
	// settled holds the keys that an earlier source gave.
	settled map[string]bool
	// commonKeys belong to no account: they admit root and the default users.
	commonKeys, defaultUsers []string
}

// settle reads a key into its place, unless it is empty or an earlier source had it.
func settle[T any](g *gathering, key string, v yamlnode.Value, place *T, read func(yamlnode.Value) (T, error)) {
	if v.IsEmpty() || g.settled[key] {
		return
	}
	g.settled[key] = true
	if value, err := read(v); err != nil {
		g.Mistakes = append(g.Mistakes, Mistake{key, err.Error()})
	} else {
		*place = value
	}
}

func (g *gathering) note(key string, mistake error) {
	if mistake != nil {
		g.Mistakes = append(g.Mistakes, Mistake{key, mistake.Error()})
	}
}

func (g *gathering) takeHostSettings(c *content) error {
	host := &g.Host
	settle(g, "timezone", c.consume("timezone"), &host.Timezone, hostconf.ReadTimezone)
	settle(g, "ca_certs", cmp.Or(c.consume("ca_certs"), c.consume("ca-certs")), &host.Trust, hostconf.ReadTrust)
	settle(g, "ntp", c.consume("ntp"), &host.NTP, func(v yamlnode.Value) ([]string, error) { return hostconf.ReadNTP(v, &g.notes) })
	settle(g, "write_files", c.consume("write_files"), &host.Files, func(v yamlnode.Value) ([]hostconf.File, error) { return hostconf.ReadFiles(v, &g.notes) })
	if c.networkErr != nil && !g.settled[networkConfig] {
		g.settled[networkConfig], g.Mistakes = true, append(g.Mistakes, Mistake{networkConfig, c.networkErr.Error()})
	}
	settle(g, networkConfig, c.network, &host.Network, netplan.Read)
	return nil
}

func (g *gathering) takeUsers(c *content) error {
	g.note(hostconf.KeySpellings[0], hostconf.MisspeltKeys(c.cloudConfig))
	var common []string
	for _, key := range hostconf.KeySpellings {
		keys, mistake, err := hostconf.ReadKeys(c.consume(key))
		if err != nil {
			return err
		}
		g.note(key, mistake)
		common = append(common, keys...)
	}
	g.SSHAuthorizedKeys = append(g.SSHAuthorizedKeys, common...)
	for _, key := range []string{"user", "users"} {
		users, err := hostconf.ReadUsers(c.consume(key), &g.notes)
		g.note(key, err)
		for _, user := range users {
			g.addUser(user, key == "user")
		}
	}
	keys, mistake, err := hostconf.ReadKeys(c.metaData["public-keys"])
	g.note("public-keys", mistake)
	g.SSHAuthorizedKeys, g.commonKeys = append(g.SSHAuthorizedKeys, keys...), slices.Concat(g.commonKeys, common, keys)
	return err
}

func (g *gathering) addUser(user hostconf.User, isDefault bool) {
	g.SSHAuthorizedKeys = append(g.SSHAuthorizedKeys, user.Keys...)
	if isDefault {
		g.defaultUsers = append(g.defaultUsers, user.Name)
	}
	switch i := slices.IndexFunc(g.Host.Users, func(u hostconf.User) bool { return u.Name == user.Name }); {
	case user.Name == "":
		g.commonKeys = append(g.commonKeys, user.Keys...)
	case i >= 0:
		g.Host.Users[i].Keys = append(g.Host.Users[i].Keys, user.Keys...)
	default:
		g.Host.Users = append(g.Host.Users, user)
	}
}

func (g *gathering) finish() {
	rootKeys := sets.New(g.commonKeys...)
	for i := range g.Host.Users {
		user := &g.Host.Users[i]
		if slices.Contains(g.defaultUsers, user.Name) {
			user.Keys = append(user.Keys, g.commonKeys...)
		}
		if user.Keys = withoutRepeats(user.Keys); user.Sudo {
			rootKeys.Insert(user.Keys...)
		}
	}
	g.SSHAuthorizedKeys = withoutRepeats(g.SSHAuthorizedKeys)
	g.Host.RootKeys = slices.DeleteFunc(slices.Clone(g.SSHAuthorizedKeys), func(key string) bool { return !rootKeys.Has(key) })
	slices.Sort(g.Ignored)
	g.Ignored = slices.Compact(g.Ignored)
	for _, note := range g.notes {
		g.Warnings = append(g.Warnings, note.Error())
		if placed, ok := errors.AsType[*yamlnode.Error](note); ok {
			g.unused[placed.Message] = ""
		}
	}
}
