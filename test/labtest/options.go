//go:build linux

package labtest

import (
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// Option changes what Up or Add makes.
type Option func(*choices)

type choices struct {
	lab              lab.Options
	seed             lab.Seed
	site             lab.Site
	hardware         lab.Hardware
	image, system    string
	diskSize, memory int64
	off, noWait      bool
}

func choose(options []Option) (chosen choices) {
	for _, option := range options {
		option(&chosen)
	}
	return chosen
}

// Set changes keys of the nodeinit block, as KEY=VALUE: at Up in the lab's
// seed, and elsewhere in the seed of those machines only.
func Set(changes ...string) Option {
	return func(c *choices) { c.seed.Set = append(c.seed.Set, changes...) }
}

// UserData gives the machines this user-data, unchecked.
func UserData(content string) Option {
	return Files(seed.Files{"user-data": []byte(content)})
}

// Files gives the machines this whole seed, unchecked.
func Files(files seed.Files) Option { return func(c *choices) { c.seed.Files = files } }

// NoSeed gives the machines no seed.
func NoSeed() Option { return func(c *choices) { c.seed.None = true } }

// Site puts the machines in another subnet.
func Site(site lab.Site) Option { return func(c *choices) { c.site = site } }

// Hardware chooses the devices of VMs.
func Hardware(hardware lab.Hardware) Option { return func(c *choices) { c.hardware = hardware } }

// DiskSize sets the room for data, in bytes.
func DiskSize(size int64) Option { return func(c *choices) { c.diskSize = size } }

// Memory sets that of the machines, in bytes.
func Memory(size int64) Option { return func(c *choices) { c.memory = size } }

// Image flashes the machines with another raw image than the lab's.
func Image(path string) Option { return func(c *choices) { c.image = path } }

// System gives the machines another Linux, from a folder.
func System(dir string) Option { return func(c *choices) { c.system = dir } }

// LeaveOff makes the machines without powering them on.
func LeaveOff() Option { return func(c *choices) { c.off = true } }

// NoWait returns as soon as the machines have power.
func NoWait() Option { return func(c *choices) { c.noWait = true } }

// NoDNS makes DHCP name no DNS server. It is for Up.
func NoDNS() Option { return func(c *choices) { c.lab.NoDNS = true } }

// NoGateway makes DHCP name no router. It is for Up.
func NoGateway() Option { return func(c *choices) { c.lab.NoGateway = true } }

// Uplink lets the lab reach the internet. It is for Up.
func Uplink() Option { return func(c *choices) { c.lab.Uplink = true } }

// Overlay lays a folder over the root of container machines. It is for Up.
func Overlay(dir string) Option { return func(c *choices) { c.lab.Overlay = dir } }
