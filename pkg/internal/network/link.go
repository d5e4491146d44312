// Package network finds the node's own address on the LAN and follows it.
package network

import "net/netip"

// Link is where the node meets the LAN.
type Link struct {
	Name  string
	Index int
	MAC   string
	// Address is the node's IPv4 address with the LAN's length. It is invalid
	// when there is none, and then only Networks is set.
	Address netip.Prefix
	Wired   bool
	// Networks are the IPv4 ranges that the machine reaches other than by its
	// default route or the pod network: sorted, and none inside another.
	Networks []netip.Prefix
}
