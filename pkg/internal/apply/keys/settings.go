package keys

import (
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// SettingsOf returns what a seed says about the whole cluster.
func SettingsOf(c config.Config) cluster.Settings {
	settings := cluster.Settings{
		VIP:             c.VIP,
		APINames:        c.APINames,
		ControlPlanes:   c.ControlPlanes,
		ReplaceAfter:    c.ReplaceAfter,
		PodCIDR:         c.PodCIDR,
		ServiceCIDR:     c.ServiceCIDR,
		TrustedNetworks: c.TrustedNetworks,
		Ingress:         cluster.IngressSettings{Address: c.Ingress.Address, ACME: cluster.ACME(c.Ingress.ACME)},
	}
	for _, addresses := range c.LoadBalancer.Addresses {
		settings.Pool = append(settings.Pool, cluster.AddressRange(addresses))
	}
	for _, part := range c.Disable {
		settings.Disabled = append(settings.Disabled, string(part))
	}
	return settings
}

// Changed returns a cluster's settings as a configuration wants them. A cluster from before the firewall stays open until one names its networks.
func Changed(current cluster.Settings, c config.Config) cluster.Settings {
	next := SettingsOf(c)
	next.PodCIDR, next.ServiceCIDR, next.SeccompDefault = current.PodCIDR, current.ServiceCIDR, current.SeccompDefault
	if current.TrustedNetworks != nil {
		return next.Trusting(c.TrustedNetworks)
	}
	return next
}

// WithSettings returns the values with those keys replaced that do not give a cluster's settings.
func (v Values) WithSettings(s cluster.Settings) (Values, error) {
	c := config.Defaults()
	c.VIP, c.APINames, c.ControlPlanes, c.ReplaceAfter, c.TrustedNetworks = s.VIP, s.APINames, s.ControlPlanes, s.ReplaceAfter, s.TrustedNetworks
	c.Ingress = config.Ingress{Address: s.Ingress.Address, ACME: config.ACME(s.Ingress.ACME)}
	if len(s.TrustedNetworks) == 0 && v[TrustedNetworks] == nil {
		c.TrustedNetworks = nil
	}
	for _, addresses := range s.Pool {
		c.LoadBalancer.Addresses = append(c.LoadBalancer.Addresses, config.AddressRange(addresses))
	}
	for _, part := range s.Disabled {
		c.Disable = append(c.Disable, config.Part(part))
	}
	actual, err := Of(&seed.Seed{Config: c})
	return v.With(actual, Settings), err
}

// Settings names the keys of which IsSetting is true.
var Settings = func() (names []string) {
	for _, key := range All {
		if key.IsSetting() {
			names = append(names, key.Name)
		}
	}
	return names
}()
