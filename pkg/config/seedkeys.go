package config

import (
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

const (
	defaultControlPlanes = 3
	defaultReplaceAfter  = 10 * time.Minute
)

// Scope says for whom a key holds.
type Scope string

// The scopes.
const (
	// Founding keys cannot change once the cluster exists.
	Founding Scope = "founding"
	// Cluster keys have one value for all machines.
	Cluster Scope = "cluster"
	// Machine keys have a value for the cluster, from which each machine may differ.
	Machine Scope = "machine"
)

// Traits are what else there is to know about a key.
type Traits struct {
	Secret bool
	// Workers is true if a machine with a worker token gets the cluster's value.
	Workers bool
	// Local keys go by where a machine stands or what it is for, so a card that leaves one out means that.
	Local bool
	// Own keys have no value for the cluster.
	Own bool
	// Restarts are the units that a change restarts. Reboots is true if it takes a reboot instead.
	Restarts []string
	Reboots  bool
}

// Key is a key of the block.
type Key struct {
	Name  string
	Scope Scope
	Traits
	// decode is not called for an empty value.
	decode func(*Config, yamlnode.Value) error
	// encode returns what decode would read, in the types of JSON. A founding key has none.
	encode func(Config) any
}

var (
	pullers   = []string{"containerd", addonsUnit}
	addonUnit = []string{addonsUnit}
)

const (
	addonsUnit = "nodeinit-addons"
	extraArgs  = "extraArgs"
)

// blockKeys declares every key that this version acts on. Its entries name no fields, so that none can leave out its scope.
var blockKeys = []Key{
	{"cluster", Founding, Traits{Workers: true}, (*Config).decodeCluster, nil},
	{"token", Founding, Traits{Workers: true, Secret: true}, (*Config).decodeToken, nil},
	{"initialNodes", Founding, Traits{}, (*Config).decodeInitialNodes, nil},
	{"podCIDR", Founding, Traits{}, (*Config).decodePodCIDR, nil},
	{"serviceCIDR", Founding, Traits{}, (*Config).decodeServiceCIDR, nil},

	// A worker finds the cluster by vip, as the commands do by apiNames.
	{"vip", Cluster, Traits{Workers: true, Restarts: addonUnit}, (*Config).decodeVIP, func(c Config) any { return c.VIP }},
	{"apiNames", Cluster, Traits{Workers: true, Restarts: addonUnit}, (*Config).decodeAPINames, func(c Config) any { return texts(c.APINames) }},
	{"controlPlanes", Cluster, Traits{}, (*Config).decodeControlPlanes, func(c Config) any { return c.ControlPlanes }},
	{"replaceAfter", Cluster, Traits{}, (*Config).decodeReplaceAfter, func(c Config) any { return c.ReplaceAfter.String() }},
	{"loadBalancer", Cluster, Traits{}, (*Config).decodeLoadBalancer, encodeLoadBalancer},
	{"ingress", Cluster, Traits{}, (*Config).decodeIngress, encodeIngress},
	{"disable", Cluster, Traits{Restarts: addonUnit}, (*Config).decodeDisable, func(c Config) any { return texts(c.Disable) }},
	{"trustedNetworks", Cluster, Traits{}, (*Config).decodeTrustedNetworks, func(c Config) any { return c.TrustedNetworks }},
	{"backup", Cluster, Traits{Secret: true}, (*Config).decodeBackup, encodeBackup},
	{"manifests", Cluster, Traits{Secret: true}, (*Config).decodeManifests, func(c Config) any { return texts(c.Manifests) }},
	{"charts", Cluster, Traits{Secret: true}, (*Config).decodeCharts, encodeCharts},
	{"oidc", Cluster, Traits{Restarts: []string{"kube-apiserver"}}, (*Config).decodeOIDC, encodeOIDC},
	{"netboot", Cluster, Traits{}, (*Config).decodeNetboot, func(c Config) any { return c.Netboot }},
	{"notify", Cluster, Traits{Secret: true}, (*Config).decodeNotify, encodeNotify},

	{"role", Machine, Traits{Workers: true, Local: true, Own: true}, (*Config).decodeRole, func(c Config) any { return c.Role }},
	{"zone", Machine, Traits{Workers: true, Local: true}, (*Config).decodeZone, func(c Config) any { return c.Zone }},
	{"labels", Machine, Traits{Workers: true, Local: true}, (*Config).decodeLabels, func(c Config) any { return entries(c.Labels, asIs) }},
	{"taints", Machine, Traits{Workers: true, Local: true}, (*Config).decodeTaints, func(c Config) any { return texts(c.Taints) }},
	{"peers", Machine, Traits{Workers: true, Local: true}, (*Config).decodePeers, func(c Config) any { return texts(c.Peers) }},
	{"apiBalancer", Machine, Traits{Workers: true, Local: true}, (*Config).decodeAPIBalancer, func(c Config) any { return c.APIBalancer }},
	{"subnet", Machine, Traits{Workers: true, Local: true, Reboots: true}, (*Config).decodeSubnet, func(c Config) any { return c.Subnet }},
	{"proxy", Machine, Traits{Workers: true, Local: true, Secret: true, Restarts: pullers}, (*Config).decodeProxy, encodeProxy},
	{"disks", Machine, Traits{Workers: true, Local: true}, (*Config).decodeDisks, encodeDisks},
	{"install", Machine, Traits{Workers: true, Local: true}, (*Config).decodeInstall, encodeInstall},
	{"kernelArgs", Machine, Traits{Workers: true, Local: true, Reboots: true}, (*Config).decodeKernelArgs, func(c Config) any { return texts(c.KernelArgs) }},
	{"images", Machine, Traits{Workers: true}, (*Config).decodeImages, func(c Config) any { return texts(c.Images) }},
	{"registries", Machine, Traits{Workers: true, Secret: true, Restarts: pullers}, (*Config).decodeRegistries, func(c Config) any { return entries(c.Registries, encodeRegistry) }},
	{extraArgs, Machine, Traits{Workers: true, Secret: true}, (*Config).decodeExtraArgs, nil},
}

// Keys returns the block's keys. In place of extraArgs it has one for each component, such as extraArgs.kubelet.
func Keys() (keys []Key) {
	for _, key := range blockKeys {
		if key.Name != extraArgs {
			keys = append(keys, key)
			continue
		}
		for _, name := range components {
			keys = append(keys, Component(name).key(key))
		}
	}
	return keys
}

// KeyNamed returns a key as it stands in a block.
func KeyNamed(name string) (Key, bool) {
	if i := slices.IndexFunc(blockKeys, func(key Key) bool { return key.Name == name }); i >= 0 {
		return blockKeys[i], true
	}
	return Key{}, false
}

// IsKey reports whether name is a key of the block that this version acts on.
func IsKey(name string) bool {
	_, known := KeyNamed(name)
	return known
}

// Defaults returns what holds where a block has no key.
func Defaults() Config {
	return Config{ControlPlanes: defaultControlPlanes, Role: RoleAuto, ReplaceAfter: defaultReplaceAfter, Backup: DefaultBackup()}
}
