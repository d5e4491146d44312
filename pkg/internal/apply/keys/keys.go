// Package keys turns a seed into values that can be stored and compared key by key, and those into a seed again.
package keys

import (
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// Key is a key of the block, or one of cloud-init's that a node acts on.
type Key struct {
	Name  string
	Scope config.Scope
	config.Traits
	get func(*seed.Seed) (any, error)
	set func(*seed.Seed, yamlnode.Value) error
}

// The keys that code refers to.
const (
	VIP             = "vip"
	ControlPlanes   = "controlPlanes"
	TrustedNetworks = "trustedNetworks"
	Backup          = "backup"
	Manifests       = "manifests"
	Charts          = "charts"
	Ingress         = "ingress"
	OIDC            = "oidc"
	Netboot         = "netboot"
	Notify          = "notify"
	KernelArgs      = "kernelArgs"
	Role            = "role"
	Taints          = "taints"
	Peers           = "peers"
	Subnet          = "subnet"
	FQDN            = "fqdn"
	Files           = "write_files"
	Network         = "network-config"
)

// All are the keys that can change after founding.
var All = append(blockKeys(), hostKeys...)

func blockKeys() (keys []Key) {
	for _, key := range config.Keys() {
		if key.Scope != config.Founding {
			keys = append(keys, Key{
				key.Name, key.Scope, key.Traits,
				func(s *seed.Seed) (any, error) { return key.Get(s.Config), nil },
				func(s *seed.Seed, v yamlnode.Value) error { return key.Set(&s.Config, v) },
			})
		}
	}
	return keys
}

// Named returns the zero Key for a name that is none of All.
func Named(name string) Key {
	if i := slices.IndexFunc(All, func(key Key) bool { return key.Name == name }); i >= 0 {
		return All[i]
	}
	return Key{}
}

// InBlock is false for cloud-init's keys.
func (k Key) InBlock() bool {
	name, _, _ := strings.Cut(k.Name, ".")
	return config.IsKey(name)
}

// IsSetting reports whether the key is one of cluster.Settings, which nodes take from their assignments.
func (k Key) IsSetting() bool {
	return k.Scope == config.Cluster && !slices.Contains([]string{Backup, Manifests, Charts, OIDC, Netboot, Notify}, k.Name)
}

// Reaches reports whether a machine with the full token, or with a worker token, gets the cluster's value.
func (k Key) Reaches(full bool) bool { return full || k.Workers }

// MayOwn reports whether such a machine may have a value of its own. A worker may have files,
// but gets none of the cluster's, since nothing says which of those are the control plane's.
func (k Key) MayOwn(full bool) bool {
	return k.Scope == config.Machine && (k.Reaches(full) || k.Name == Files)
}
