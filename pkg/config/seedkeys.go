package config

import (
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

const (
	defaultControlPlanes = 3
	defaultReplaceAfter  = 10 * time.Minute
)

// decoders holds every key that this version acts on. None is called for an empty value.
var decoders = map[string]func(*Config, yamlnode.Value) error{
	"cluster":         (*Config).decodeCluster,
	"token":           (*Config).decodeToken,
	"initialNodes":    (*Config).decodeInitialNodes,
	"vip":             (*Config).decodeVIP,
	"controlPlanes":   (*Config).decodeControlPlanes,
	"role":            (*Config).decodeRole,
	"replaceAfter":    (*Config).decodeReplaceAfter,
	"apiNames":        (*Config).decodeAPINames,
	"peers":           (*Config).decodePeers,
	"apiBalancer":     (*Config).decodeAPIBalancer,
	"subnet":          (*Config).decodeSubnet,
	"zone":            (*Config).decodeZone,
	"labels":          (*Config).decodeLabels,
	"taints":          (*Config).decodeTaints,
	"podCIDR":         (*Config).decodePodCIDR,
	"serviceCIDR":     (*Config).decodeServiceCIDR,
	"backup":          (*Config).decodeBackup,
	"images":          (*Config).decodeImages,
	"registries":      (*Config).decodeRegistries,
	"loadBalancer":    (*Config).decodeLoadBalancer,
	"disable":         (*Config).decodeDisable,
	"manifests":       (*Config).decodeManifests,
	"extraArgs":       (*Config).decodeExtraArgs,
	"proxy":           (*Config).decodeProxy,
	"trustedNetworks": (*Config).decodeTrustedNetworks,
}

// Defaults returns what holds where a block has no key.
func Defaults() Config {
	return Config{ControlPlanes: defaultControlPlanes, Role: RoleAuto, ReplaceAfter: defaultReplaceAfter, Backup: DefaultBackup()}
}

// IsKey reports whether name is a key of the block that this version acts on.
func IsKey(name string) bool { return decoders[name] != nil }
