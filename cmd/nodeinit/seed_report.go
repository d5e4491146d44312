//go:build !node

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// seedReport is the output of `seed check --json`. Scripts depend on its names.
type seedReport struct {
	Cluster       string            `json:"cluster"`
	InitialNodes  int               `json:"initialNodes"`
	VIP           netip.Addr        `json:"vip"`
	ControlPlanes int               `json:"controlPlanes"`
	Role          config.Role       `json:"role"`
	ReplaceAfter  string            `json:"replaceAfter"`
	APINames      []string          `json:"apiNames,omitempty"`
	Peers         []string          `json:"peers,omitempty"`
	APIBalancer   config.Balance    `json:"apiBalancer,omitempty"`
	Subnet        netip.Prefix      `json:"subnet,omitzero"`
	Zone          string            `json:"zone,omitempty"`
	Labels        map[string]string `json:"labels,omitempty"`
	Taints        []string          `json:"taints,omitempty"`
	PodCIDR       []string          `json:"podCIDR,omitempty"`
	ServiceCIDR   []string          `json:"serviceCIDR,omitempty"`
	Backup        *backupReport     `json:"backup,omitempty"`
	Disks         []string          `json:"disks,omitempty"`
	Install       string            `json:"install,omitempty"`
	KernelArgs    []string          `json:"kernelArgs,omitempty"`
	Netboot       bool              `json:"netboot,omitempty"`
	Images        []string          `json:"images,omitempty"`
	Registries    []string          `json:"registries,omitempty"`
	LoadBalancer  []string          `json:"loadBalancer,omitempty"`
	Disable       []string          `json:"disable,omitempty"`
	Manifests     int               `json:"manifests,omitempty"`
	// Charts are the releases, as namespace/name.
	Charts []string `json:"charts,omitempty"`
	// Proxy is its URL without the login.
	Proxy           string   `json:"proxy,omitempty"`
	TrustedNetworks []string `json:"trustedNetworks,omitempty"`
	// Ingress has the address, and the email address for ACME.
	Ingress []string `json:"ingress,omitempty"`
	// Notify and Heartbeat are the hosts of their URLs, and NotifyFormat is what the first is sent.
	Notify       string              `json:"notify,omitempty"`
	NotifyFormat config.NotifyFormat `json:"notifyFormat,omitempty"`
	Heartbeat    string              `json:"heartbeat,omitempty"`
	// OIDC is the provider's issuer.
	OIDC string `json:"oidc,omitempty"`
	// ExtraArgs names only the components, since a flag may hold a secret.
	ExtraArgs         []string      `json:"extraArgs,omitempty"`
	Hostname          string        `json:"hostname"`
	SSHAuthorizedKeys []string      `json:"sshAuthorizedKeys"`
	FQDN              string        `json:"fqdn,omitempty"`
	Users             []string      `json:"users,omitempty"`
	Timezone          string        `json:"timezone,omitempty"`
	NTP               []string      `json:"ntp,omitempty"`
	CACerts           int           `json:"caCerts,omitempty"`
	Files             []string      `json:"files,omitempty"`
	Network           networkReport `json:"network"`
	Warnings          []string      `json:"warnings,omitempty"`
	Ignored           []string      `json:"ignored"`
}

// networkReport is netplan's version 2 in JSON, and the interfaces' names in text.
type networkReport interface {
	json.Marshaler
	fmt.Stringer
}

// backupReport is the schedule without the bucket's keys.
type backupReport struct {
	Every string `json:"every"`
	Keep  int    `json:"keep"`
	// S3 is the URL of the folder in the bucket.
	S3 string `json:"s3,omitempty"`
}

const backupOff = "off"

// anyToken finds one that was pasted among the SSH keys.
var anyToken = regexp.MustCompile(`(?i)niw?1-[a-z2-7]{20,}`)

// newBackupReport returns nil for a machine that never votes, and so takes no backups.
func newBackupReport(c config.Config) *backupReport {
	if !c.Token.IsFull() || !c.Role.MayVote() {
		return nil
	}
	report := &backupReport{Every: backupOff, Keep: c.Backup.Keep}
	if c.Backup.Every > 0 {
		report.Every = c.Backup.Every.String()
	}
	if s3 := c.Backup.S3; s3 != nil {
		report.S3 = s3.Endpoint + "/" + s3.Bucket + "/" + s3.Prefix
	}
	return report
}

func (r backupReport) String() string {
	if r.Every == backupOff {
		return backupOff
	}
	text := fmt.Sprintf("every %s, keep %d", r.Every, r.Keep)
	if r.S3 != "" {
		text += ", also to " + r.S3
	}
	return text
}

func newSeedReport(s *seed.Seed) seedReport {
	c := s.Config
	report := seedReport{
		Cluster: c.Cluster, InitialNodes: c.InitialNodes, VIP: c.VIP, ControlPlanes: c.ControlPlanes,
		Role: c.Role, ReplaceAfter: c.ReplaceAfter.String(), APINames: c.APINames, Peers: c.Peers, APIBalancer: c.APIBalancer,
		Subnet: c.Subnet, Zone: c.Zone, Labels: c.Labels, Backup: newBackupReport(c), Hostname: s.Hostname,
		Images: c.Images, Registries: slices.Sorted(maps.Keys(c.Registries)), Manifests: len(c.Manifests), Proxy: c.Proxy.Origin(), OIDC: c.OIDC.Issuer,
		FQDN: s.Host.FQDN, Timezone: s.Host.Timezone, NTP: s.Host.NTP, CACerts: len(s.Host.Trust.Trusted), Warnings: s.Warnings,
		// These are lists even when empty, never null.
		SSHAuthorizedKeys: []string{},
		Ignored:           append([]string{}, s.Ignored...),
	}
	for _, key := range s.SSHAuthorizedKeys {
		report.SSHAuthorizedKeys = append(report.SSHAuthorizedKeys, anyToken.ReplaceAllString(key, "[token]"))
	}
	if c.Token.IsFull() && !c.Role.MayVote() {
		report.Warnings = append(report.Warnings, "this role needs no full token: give its machines the seed from `nodeinit seed build` or `flash`, not a copy of this one")
	}
	if s.Host.Network != nil {
		report.Network = s.Host.Network
	}
	for _, chart := range c.Charts {
		report.Charts = append(report.Charts, chart.Release())
	}
	for _, user := range s.Host.Users {
		report.Users = append(report.Users, user.Name)
	}
	for _, file := range s.Host.Files {
		report.Files = append(report.Files, file.Path)
	}
	for _, disk := range c.Disks {
		report.Disks = append(report.Disks, disk.Match.String())
	}
	if report.Install, report.KernelArgs, report.Netboot = c.Install.Disk.String(), c.KernelArgs, c.Netboot; c.Install.Erase {
		report.Install += ", erasing it"
	}
	if report.Notify, report.Heartbeat = c.Notify.Hosts(); report.Notify != "" {
		report.NotifyFormat = c.Notify.Receiver()
	}
	for _, taint := range c.Taints {
		report.Taints = append(report.Taints, taint.String())
	}
	for _, prefix := range c.PodCIDR {
		report.PodCIDR = append(report.PodCIDR, prefix.String())
	}
	for _, prefix := range c.ServiceCIDR {
		report.ServiceCIDR = append(report.ServiceCIDR, prefix.String())
	}
	for _, prefix := range c.TrustedNetworks {
		report.TrustedNetworks = append(report.TrustedNetworks, prefix.String())
	}
	if c.Ingress.Address.IsValid() {
		report.Ingress = append(report.Ingress, c.Ingress.Address.String())
	}
	if c.Ingress.ACME.Email != "" {
		report.Ingress = append(report.Ingress, c.Ingress.ACME.Email)
	}
	for _, addresses := range c.LoadBalancer.Addresses {
		report.LoadBalancer = append(report.LoadBalancer, addresses.String())
	}
	for _, part := range c.Disable {
		report.Disable = append(report.Disable, string(part))
	}
	for _, component := range slices.Sorted(maps.Keys(c.ExtraArgs)) {
		report.ExtraArgs = append(report.ExtraArgs, string(component))
	}
	return report
}

func (r seedReport) print(out io.Writer) error {
	var text strings.Builder
	row := func(name string, values ...string) {
		if value := strings.Join(values, ", "); value != "" {
			fmt.Fprintf(&text, "%-15s%s\n", name, value)
		}
	}
	row("cluster", r.Cluster)
	if r.InitialNodes > 0 {
		row("initialNodes", fmt.Sprint(r.InitialNodes))
	} else {
		row("initialNodes", "none: this seed only joins")
	}
	if r.VIP.IsValid() {
		row("vip", r.VIP.String())
	}
	row("controlPlanes", fmt.Sprint(r.ControlPlanes))
	row("role", string(r.Role))
	row("replaceAfter", r.ReplaceAfter)
	row("apiNames", r.APINames...)
	row("peers", r.Peers...)
	row("apiBalancer", string(r.APIBalancer))
	if r.Subnet.IsValid() {
		row("subnet", r.Subnet.String())
	}
	row("zone", r.Zone)
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		row("label", key+"="+r.Labels[key])
	}
	row("taints", r.Taints...)
	row("podCIDR", r.PodCIDR...)
	row("serviceCIDR", r.ServiceCIDR...)
	if r.Backup != nil {
		row("backup", r.Backup.String())
	}
	for _, disk := range r.Disks {
		row("disk", disk)
	}
	row("install", r.Install)
	row("kernelArgs", r.KernelArgs...)
	if r.Netboot {
		row("netboot", "true")
	}
	row("images", r.Images...)
	row("registries", r.Registries...)
	row("loadBalancer", r.LoadBalancer...)
	row("ingress", r.Ingress...)
	row("disable", r.Disable...)
	if r.Manifests > 0 {
		row("manifests", fmt.Sprint(r.Manifests))
	}
	row("charts", r.Charts...)
	row("extraArgs", r.ExtraArgs...)
	row("proxy", r.Proxy)
	row("oidc", r.OIDC)
	if r.Notify != "" {
		row("notify", r.Notify+", as "+string(r.NotifyFormat))
	}
	row("heartbeat", r.Heartbeat)
	row("trusted", r.TrustedNetworks...)
	row("hostname", cmp.Or(r.Hostname, "none: the node picks its name"))
	row("SSH keys", fmt.Sprint(len(r.SSHAuthorizedKeys)))
	row("fqdn", r.FQDN)
	row("users", r.Users...)
	row("timezone", r.Timezone)
	row("ntp", r.NTP...)
	if r.CACerts > 0 {
		row("CA certs", fmt.Sprint(r.CACerts))
	}
	row("files", r.Files...)
	if r.Network != nil {
		row("network", r.Network.String())
	}
	row("ignored", r.Ignored...)
	for _, warning := range r.Warnings {
		row("warning", warning)
	}
	_, err := io.WriteString(out, text.String())
	return err
}
