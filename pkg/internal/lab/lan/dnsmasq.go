//go:build linux

package lan

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"text/template"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

// Dnsmasq serves DHCP and DNS.
var Dnsmasq = proc.Program{Name: "dnsmasq", DebianPackage: "dnsmasq-base"}

//go:embed dnsmasq.conf.tmpl
var dnsmasqTemplate string

// Lease is the address that DHCP gives to one MAC.
type Lease struct {
	MAC     string
	Address netip.Addr
}

// Services is what the router's DHCP and DNS say.
type Services struct {
	Leases []Lease
	// ClientNames resolve to the client's address.
	ClientNames []string
	// NoDNS leaves the DNS server out of leases.
	NoDNS bool
	// NoGateway leaves the router out of leases.
	NoGateway bool
	Upstream  []netip.Addr
}

func (s Services) render() ([]byte, error) {
	type pool struct {
		Name        string
		First, Last netip.Addr
	}
	values := struct {
		Services
		Sites  []pool
		Client netip.Addr
	}{Services: s, Client: ClientAddress}
	for _, site := range Sites {
		values.Sites = append(values.Sites, pool{site.Name, site.host(firstGuest), site.host(lastGuest)})
	}
	var config bytes.Buffer
	err := template.Must(template.New("").Parse(dnsmasqTemplate)).Execute(&config, values)
	return config.Bytes(), err
}

func (n Network) dnsmasq() proc.Record { return proc.Record(n.path("dnsmasq.pid")) }

// Serve makes DHCP and DNS say this from now on.
func (n Network) Serve(ctx context.Context, services Services) error {
	config, err := services.render()
	if err != nil {
		return err
	}
	configPath, log := n.path("dnsmasq.conf"), n.path("dnsmasq.log")
	if old, _ := os.ReadFile(configPath); bytes.Equal(old, config) && n.dnsmasq().Alive() {
		return nil
	}
	program, err := Dnsmasq.Find()
	if err != nil {
		return err
	}
	if err := n.dnsmasq().Kill(); err != nil {
		return err
	}
	if err := os.WriteFile(configPath, config, 0o600); err != nil {
		return err
	}
	before, _ := os.ReadFile(log)
	cmd := exec.Command(program, "--conf-file="+configPath)
	cmd.Env = []string{"LC_ALL=C"}
	if err := n.InRouter(func() error { return proc.Detach(cmd, n.dnsmasq(), log) }); err != nil {
		return fmt.Errorf("starting dnsmasq: %w", err)
	}
	return proc.Poll(ctx, func() (bool, error) {
		if !n.dnsmasq().Alive() {
			return false, fmt.Errorf("dnsmasq did not start:\n%s", proc.Tail(log))
		}
		// It says this once its sockets are open.
		now, err := os.ReadFile(log)
		return bytes.Contains(now[min(len(before), len(now)):], []byte("started, version")), err
	})
}
