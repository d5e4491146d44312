//go:build linux

package labtest

import (
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// AddBehindNAT adds an edge node with a worker token, which knows the cluster only by a name. That leads
// to a router's forwarded ports, and the voters' own addresses are out of its reach.
func (c *Cluster) AddBehindNAT() string {
	c.t.Helper()
	c.NameClient("home.example.net")
	c.Exec(lab.Router, "nft", "add table ip home; add chain ip home in { type nat hook prerouting priority dstnat; };"+
		"add rule ip home in iifname edge ip daddr "+lab.ClientAddress+" tcp dport {6443, 9743} dnat to "+lab.VIP+";"+
		"add chain ip home wall { type filter hook forward priority filter; }; add rule ip home wall iifname edge oifname lan ct status & dnat == 0 drop")
	c.Exec(lab.Client, "sh", "-ec", "mkdir far; sed '/vip:/d; s/^nodeinit:/&\\n  role: edge\\n  peers: [home.example.net]/' user-data >far/user-data; nodeinit seed build --worker --seed far -o far/worker")
	userData := c.Exec(lab.Client, "cat", "far/worker/user-data")
	if parsed, err := seed.Parse(seed.Files{"user-data": []byte(userData)}); err != nil || parsed.Config.Token.IsFull() {
		c.t.Fatalf("that is no worker seed (%v)", err)
	}
	return c.Add("1", Site(lab.Edge), UserData(userData))[0]
}
