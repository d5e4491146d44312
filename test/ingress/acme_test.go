//go:build e2e && linux

package ingress

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/certtest"
	"github.com/nodeinit/nodeinit/test/ingresstest"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// usePebble starts an authority whose certificates last so long, and has the cluster use it. Its root is then the file pebble.crt.
func usePebble(t *testing.T, c *labtest.Cluster, port int, lifetime time.Duration) {
	ca, certFile, keyFile := certtest.Write(t, t.TempDir(), lab.ClientAddress)
	c.WriteFile("pebble.json", fmt.Sprintf(`{"pebble": {"listenAddress": "%[1]s:%d", "managementListenAddress": "%[1]s:%[3]d", "certificate": %q, "privateKey": %q,
		"httpPort": 80, "tlsPort": 443, "domainBlocklist": ["refused.example.net"], "profiles": {"default": {"validityPeriod": %.0f}}}}`, lab.ClientAddress, port, port+1000, certFile, keyFile, lifetime.Seconds()))
	c.Background("env", "PEBBLE_VA_NOSLEEP=1", ingresstest.Built(t, "pebble"), "-config", "pebble.json", "-dnsserver", "127.0.0.1:8053")
	c.WaitExec(lab.Client, fmt.Sprintf("curl -sf --cacert %s -o pebble.crt https://%s:%d/roots/0", certFile, lab.ClientAddress, port+1000))
	c.WriteSeed("home", fmt.Sprintf("initialNodes: 3\ningress: {address: %s, acme: {email: me@example.net, directory: 'https://%s:%d/dir', ca: %q}}", address, lab.ClientAddress, port, ca))
	c.Nodeinit("apply", "--seed", "home", "--yes")
}

func TestACMEIssuesAndRenews(t *testing.T) {
	c := labtest.Up(t, "3", labtest.Set("ingress.address="+address))
	ingresstest.StartApp(t, c)
	c.Background(ingresstest.Built(t, "pebble-challtestsrv"), "-dnsserver=127.0.0.1:8053", "-management=127.0.0.1:8055", "-defaultIPv4="+address, "-defaultIPv6=", "-http01=", "-https01=", "-tlsalpn01=", "-doh=")
	// It fails unless the chain leads to Pebble's root.
	serial := func() string {
		return c.WaitExec(lab.Client, "openssl s_client -connect "+address+":443 -servername shop.example.net -verify_hostname shop.example.net -verify_return_error -CAfile pebble.crt </dev/null >shown && openssl x509 -noout -serial <shown")
	}

	usePebble(t, c, 14000, 90*24*time.Hour)
	c.Kubectl("create", "ingress", "shop", "--rule=shop.example.net/*=photos:80,tls", "--annotation=nginx.ingress.kubernetes.io/allowlist-source-range=192.0.2.0/24")
	c.Kubectl("create", "ingress", "refused", "--rule=refused.example.net/*=photos:80")
	first := serial()
	c.WaitEvent("default", "ingress/refused", "ACME gives no certificate for refused.example.net")

	leader := c.Holder()
	c.Off(leader)
	c.Eventually("the next leader takes an Ingress", func() error {
		_, err := c.TryKubectl("create", "ingress", "later", "--rule=later.example.net/*=photos:80")
		return err
	})
	c.WaitExec(lab.Client, "curl -sf --max-time 5 --cacert pebble.crt --resolve later.example.net:443:"+address+" https://later.example.net")
	labtest.Equal(t, "the certificate under the next leader", serial(), first)
	c.On(lab.SameAddress, leader)
	c.WaitReady()

	usePebble(t, c, 14001, 2*time.Minute)
	short := serial()
	c.Eventually("it is renewed", func() error { return labtest.Same(serial() != short, true) })
}
