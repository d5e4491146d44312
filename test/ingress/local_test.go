//go:build e2e && linux

package ingress

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/certtest"
	"github.com/nodeinit/nodeinit/test/ingresstest"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	address = "10.77.0.210"
	photos  = "https://photos.local"
	answer  = "app https " + lab.ClientAddress + " 0"
)

func TestAnIngressHasANameAndHTTPSThatOutliveAMachine(t *testing.T) {
	c := labtest.Up(t, "3")
	c.Add("1", labtest.Set("role=worker"))
	l := openLaptop(t, c)
	ingresstest.StartApp(t, c)
	waitProxies(c, 0)
	expectAt := func(c *labtest.Cluster, address string) {
		c.WaitKubectl(address, "get", "ingress", "photos", "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")
		l.expect(c, photos+" --header 'X-Forwarded-For: 10.0.0.1' --write-out '%{remote_ip} %{http_version}'", answer+"\n"+address+" 2")
	}

	labtest.Step(t, c, "one command is enough", func(_ *testing.T, c *labtest.Cluster) {
		c.Kubectl("create", "ingress", "photos", "--rule=photos.local/*=photos:80")
		l.trust(c)
		expectAt(c, lab.VIP)
		c.Serve("visitor", "n4")
		c.Eventually("a pod finds it", func() error {
			said, _ := c.TryKubectl("exec", "visitor", "--", "wget", "-qO-", "-T3", "http://photos.local")
			return labtest.Holds(said, "app http")
		})
	})

	labtest.Step(t, c, "Chromium opens it once it trusts the root", func(t *testing.T, _ *labtest.Cluster) {
		// It does not start as root with its sandbox.
		const open = "timeout 60 chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --dump-dom " + photos + " 2>&1"
		page, err := l.run(c, open)
		labtest.Must(t, err)
		labtest.Contains(t, "the page without the root", page, "ERR_CERT_AUTHORITY_INVALID")
		page, err = l.run(c, "mkdir -p ~/.pki/nssdb; certutil -d sql:$HOME/.pki/nssdb -A -t C,, -n home -i /tmp/root.crt; "+open)
		labtest.Must(t, err)
		labtest.Contains(t, "the page", page, answer)
	})

	labtest.Step(t, c, "it moves to an address of its own", func(_ *testing.T, c *labtest.Cluster) {
		c.WriteSeed("home", "initialNodes: 3\ningress: {address: "+address+"}")
		c.Nodeinit("apply", "--seed", "home", "--yes")
		expectAt(c, address)
		waitProxies(c, 3)
	})

	labtest.Step(t, c, "bad input stays local", func(_ *testing.T, c *labtest.Cluster) {
		c.Kubectl("create", "ingress", "nas", "--rule=nas.local/*=photos:80")
		c.Kubectl("create", "ingress", "typo", "--rule=typo.local/*=fotos:80")
		c.Kubectl("create", "ingress", "admin", "--rule=photos.local/admin*=photos:80", "--annotation=nginx.ingress.kubernetes.io/auth-type=basic")
		c.Kubectl("create", "ingress", "thief", "-n", "kube-public", "--rule=photos.local/login*=photos:80")
		c.WaitEvent("default", "ingress/nas", "the device at "+lab.ClientAddress+" has that name")
		c.WaitEvent("default", "ingress/typo", "there is no Service default/fotos")
		c.WaitEvent("default", "ingress/admin", "auth-type")
		c.WaitEvent("kube-public", "ingress/thief", "another namespace has photos.local")
		l.expect(c, photos+"/admin --write-out %{http_code}", "403")
		l.expect(c, photos+"/login", answer)
		c.Kubectl("delete", "ingress", "nas", "typo", "admin")
		c.Kubectl("delete", "ingress", "thief", "-n", "kube-public")
	})

	labtest.Step(t, c, "a user's Secret wins", func(t *testing.T, c *labtest.Cluster) {
		own, certFile, keyFile := certtest.Write(t, t.TempDir(), "own.local")
		c.WriteFile("laptop/tmp/own.crt", own)
		c.Kubectl("create", "ingress", "own", "--rule=own.local/*=photos:80,tls=own")
		l.expect(c, "--location http://own.local", answer)
		c.Kubectl("create", "secret", "tls", "own", "--cert", certFile, "--key", keyFile)
		l.expect(c, "--cacert /tmp/own.crt https://own.local", answer)
		c.Kubectl("delete", "ingress", "own")
	})

	labtest.Step(t, c, "an upload of 3 GiB takes little memory", func(t *testing.T, c *labtest.Cluster) {
		said, err := l.run(c, "head -c 3G /dev/zero | curl --silent --show-error --cacert /tmp/root.crt --upload-file - "+photos+"/upload")
		labtest.Must(t, err)
		labtest.Contains(t, "the answer", said, strconv.FormatInt(3<<30, 10))
		peak, err := strconv.Atoi(c.Exec(c.HolderOf(address), "sh", "-c", `grep -Po 'VmHWM:\s*\K\d+' /proc/$(systemctl show -P MainPID nodeinit-proxy)/status`))
		if t.Logf("the proxy's peak is %d MiB", peak>>10); err != nil || peak>>10 > 300 {
			t.Errorf("that is a tenth of the upload (%v)", err)
		}
	})

	labtest.Step(t, c, "changes and restarts of the daemon drop no connection", func(t *testing.T, c *labtest.Cluster) {
		conn, err := c.Lab.DialContext(t.Context(), "tcp", address+":80")
		labtest.Must(t, err)
		defer conn.Close()
		labtest.Must(t, conn.SetDeadline(time.Now().Add(2*c.Timeout)))
		_, err = io.WriteString(conn, "GET /socket HTTP/1.1\r\nHost: photos.local\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		labtest.Must(t, err)
		echoes := bufio.NewReader(conn)
		response, err := http.ReadResponse(echoes, nil)
		labtest.Must(t, err)
		defer response.Body.Close()
		labtest.Equal(t, "the status", response.StatusCode, http.StatusSwitchingProtocols)
		for i := range 3 {
			c.Kubectl("create", "ingress", fmt.Sprint("more", i), fmt.Sprintf("--rule=more%d.local/*=visitor:80", i))
			l.expect(c, fmt.Sprintf("https://more%d.local", i), "visitor")
		}
		c.Kubectl("delete", "pod", "visitor")
		l.expect(c, "https://more0.local --write-out %{http_code}", "503")
		c.Exec(c.Holder(), "systemctl", "restart", "nodeinit")
		c.Kubectl("delete", "ingress", "more0", "more1", "more2")
		l.expect(c, "--header Host:more0.local http://"+address+" --write-out %{http_code}", "404")
		_, err = io.WriteString(conn, "ping\n")
		labtest.Must(t, err)
		echo, err := echoes.ReadString('\n')
		labtest.Must(t, err)
		labtest.Equal(t, "the echo", echo, "ping\n")
	})

	labtest.Step(t, c, "a proxy that dies comes back with its routes", func(_ *testing.T, c *labtest.Cluster) {
		c.Exec(c.HolderOf(address), "systemctl", "kill", "--signal=KILL", "nodeinit-proxy")
		expectAt(c, address)
	})

	labtest.Step(t, c, "its holder's plug is pulled", func(t *testing.T, c *labtest.Cluster) {
		c.WaitReady()
		holder := c.HolderOf(address)
		c.Off(holder)
		began := time.Now()
		l.expect(c, photos, answer)
		t.Logf("it answers again after %.1f s", time.Since(began).Seconds())
		c.Kubectl("create", "ingress", "later", "--rule=later.local/*=photos:80")
		l.expect(c, "https://later.local", answer)
		c.On(lab.SameAddress, holder)
		c.WaitReady()
		waitProxies(c, 3)
	})

	labtest.Step(t, c, "the control plane is down", func(_ *testing.T, c *labtest.Cluster) {
		c.Kubectl("cordon", "n1") // That makes the worker a proxy, if it is none.
		c.WaitExec("n4", "systemctl is-active nodeinit-proxy")
		c.Eventually("the worker is in line", func() error { return labtest.Holds(c.Exec("n4", "cat", "/run/nodeinit/announcements.json"), address) })
		c.Serve("last", "n4")
		c.Kubectl("create", "ingress", "last", "--rule=last.local/*=last:80")
		c.WaitExec("n4", "curl -sf -H Host:last.local localhost:9600")
		c.Off("n1", "n2", "n3")
		l.expect(c, "https://last.local", "last")
		l.expect(c, "--max-time 20 "+photos, answer)
		c.On(lab.SameAddress, "n1", "n2", "n3")
		c.WaitReady()
		c.Kubectl("uncordon", "n1")
	})

	labtest.Step(t, c, "it ends with the last Ingress, and when it is disabled", func(t *testing.T, c *labtest.Cluster) {
		c.Kubectl("delete", "ingress", "--all")
		waitProxies(c, 0)
		c.WaitKubectl("", "get", "services", "-n", "kube-system", "-l", "nodeinit.internal/ingress", "-o", "name")
		c.Kubectl("create", "ingress", "photos", "--rule=photos.local/*=photos:80")
		expectAt(c, address)
		c.WriteSeed("home", "initialNodes: 3\ndisable: [ingress]")
		c.Nodeinit("apply", "--seed", "home", "--yes")
		waitProxies(c, 0)
		c.WaitKubectl("", "get", "ingressclasses,gatewayclasses", "-o", "name")
		labtest.Equal(t, "the definitions that stay", strings.Count(c.Kubectl("get", "crds"), "gateway.networking"), 4)
	})
}

func TestTheRootIsInBackupsAndIsReplacedAfterATheft(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"))
	l := openLaptop(t, c)
	ingresstest.StartApp(t, c)
	c.Kubectl("create", "ingress", "photos", "--rule=photos.local/*=photos:80")
	first := l.trust(c)
	l.expect(c, photos, answer)
	c.Nodeinit("backup", "--no-volumes", "-o", "saved")
	waitRoot := func(what string, check func(root string) bool) {
		c.Eventually(what, func() error { return labtest.Same(check(l.trust(c)), true) })
		l.expect(c, photos, answer)
	}

	c.Rotate("--stolen")
	waitRoot("the root is another", func(root string) bool { return root != first })
	second := l.trust(c)
	c.Nodeinit("backup", "--no-volumes", "-o", "later")
	c.Nodeinit("restore", "saved", "--yes")
	c.WaitReady()
	waitRoot("the stolen root does not return", func(root string) bool { return root != first && root != second })
	c.Nodeinit("restore", "later", "--yes")
	c.WaitReady()
	waitRoot("a later backup brings its root", func(root string) bool { return root == second })
}
