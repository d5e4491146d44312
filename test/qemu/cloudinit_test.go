//go:build qemu && linux

package qemu

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/pkg/seed"
	"github.com/nodeinit/nodeinit/test/certtest"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	staticAddress = "10.77.0.222"
	// The AP is a second simulated radio of the same machine.
	startAccessPoint = `printf 'network={\nssid="Caf\303\251 $(x) 5G"\nmode=2\nfrequency=2412\nkey_mgmt=WPA-PSK\nproto=RSN\npairwise=CCMP\npsk="open sesame"\n}\n' >/run/ap.conf
		systemd-run --quiet wpa_supplicant -i wlan1 -c /run/ap.conf`
	readStatusFile = `mkdir -p /run/card && mount -o ro /dev/disk/by-partlabel/nodeinit-seed /run/card && cat /run/card/status.txt; umount /run/card`
	sectorsWritten = `awk '{print $7}' /sys/class/block/$(basename $(realpath /dev/disk/by-partlabel/nodeinit-seed))/stat`
)

// The machine only joins, and finds no cluster, so Kubernetes never starts and slows it.
func TestCloudInitKeysSetUpAMachineThatSaysHowItIs(t *testing.T) {
	c := labtest.Up(t, "qemu", labtest.LeaveOff(), labtest.Memory(400<<20))
	config, err := c.Lab.Config()
	labtest.Must(t, err)
	admin, guest := labtest.NewSSHKey(t), labtest.NewSSHKey(t)
	authority, _, _ := certtest.Write(t, t.TempDir(), "example.test")
	fill := strings.NewReplacer("@CLUSTER@", config.Cluster, "@TOKEN@", string(config.Token), "@MAC@", c.Machine("n1").MAC, "@CA@", fmt.Sprintf("%q", authority),
		"@ADMIN@", admin.Line+"\n", "@GUEST@", guest.Line+"\n")
	boot := func(networkConfig string, edits ...string) {
		files := seed.Files{}
		for name, template := range map[string]string{"user-data": "user-data", "network-config": networkConfig} {
			text, err := os.ReadFile(filepath.Join("testdata", template))
			labtest.Must(t, err)
			files[name] = []byte(strings.NewReplacer(edits...).Replace(fill.Replace(string(text))))
		}
		c.Off("n1")
		c.SetSeed("n1", labtest.Files(files))
		c.On(lab.SameAddress, "n1")
	}

	t.Log("version 1: a static address on a bridge over a bond, and a VLAN")
	boot("network-config-v1")
	c.WaitConsole("n1", "address: "+staticAddress)
	for script, want := range map[string]string{
		"ip -4 -o address show scope global | awk '{print $2, $4}' | sort | xargs":                 "br0 10.77.0.222/24 br0.7 192.0.2.7/24",
		"basename $(readlink /sys/class/net/lan0/master) && cat /sys/class/net/bond0/bonding/mode": "bond0\nactive-backup 1",
		"ip route show default | cut -d' ' -f1-5 && resolvectl dns br0 | cut -d: -f2":              "default via 10.77.0.1 dev br0\n 10.77.0.1",
		"date -d 2030-07-01 +%Z":                             "CEST",
		"stat -c '%U %a' /home/pi/note && cat /home/pi/note": "pi 600\nhello",
		"cat /proc/sys/vm/swappiness":                        "7",
		"grep -cF " + strings.Split(authority, "\n")[2] + " /etc/ssl/certs/ca-certificates.crt": "1",
		"systemctl --failed --plain --no-legend":                                                "",
	} {
		expect(t, c, "n1", want, script)
	}
	c.WaitExec("n1", "hostname -f | grep -x attic.example.test")
	c.WaitExec("n1", "timedatectl show-timesync | grep -x ServerName=10.77.0.2")
	c.WaitExec("n1", "systemctl is-active ssh")
	for _, login := range []struct {
		user string
		key  labtest.SSHKey
		want string
	}{{"pi", admin, "pi root"}, {"root", admin, "root root"}, {"guest", guest, "guest"}, {"root", guest, "refused"}} {
		labtest.Equal(t, "a login as "+login.user, c.LogIn(staticAddress, login.user, login.key), login.want)
	}

	t.Log("the screen, doctor and status.txt say the same, and the last is written only on change")
	c.WaitExec("n1", "grep -a 'phase:   founding or joining' /dev/vcs1")
	diagnosis, _ := c.TryNodeinit("doctor")
	card := c.WaitExec("n1", "("+readStatusFile+") | grep -B20 -A2 WaitingForCluster")
	for _, want := range []string{"attic", staticAddress, "MemoryLow", "Give it at least 512 MiB"} {
		labtest.Contains(t, "doctor", diagnosis, want)
		labtest.Contains(t, "status.txt", card, want)
	}
	written := c.Exec("n1", "sh", "-c", sectorsWritten)
	c.Exec("n1", "systemctl", "restart", "nodeinit")
	c.WaitExec("n1", "[ $(ps -o etimes= -p $(systemctl show nodeinit -P MainPID)) -ge 35 ]")
	expect(t, c, "n1", written, sectorsWritten)
	expect(t, c, "n1", "1", "journalctl -b -u nodeinit | grep -c 'applying network-config'")

	t.Log("version 2, as Raspberry Pi Imager writes it: eth0 stands for the first adapter, and Wi-Fi connects")
	boot("network-config-v2")
	c.WaitConsole("n1", "address: 10.77.0.223")
	c.Exec("n1", "sh", "-ec", startAccessPoint)
	c.WaitExec("n1", "wpa_cli -i wlan0 status | grep wpa_state=COMPLETED && ip address show wlan0 | grep 198.51.100.2/24")
	c.WaitExec("n1", "iw reg get | grep 'country NO'")
	expect(t, c, "n1", "1000 hello", "echo $(id -u pi) $(cat /home/pi/note)")

	t.Log("an edit that only netplan finds fault with leaves the machine on its last good seed")
	boot("network-config-v2", "optional: true", "activation-mode: sometimes", "10.77.0.223", "10.77.0.224")
	c.WaitConsole("n1", "SeedRejected")
	c.WaitExec("n1", "ip address | grep 10.77.0.223/24")
	c.WaitExec(lab.Client, "nodeinit status --node 10.77.0.223 | grep 'netplan refuses it.*activation-mode'")
}
