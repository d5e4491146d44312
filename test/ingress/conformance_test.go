//go:build e2e && linux

package ingress

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/ingresstest"
	"github.com/nodeinit/nodeinit/test/labtest"
)

var results = flag.String("results", "", "the folder for the log and the report of upstream's tests")

// Upstream runs the core tests, and those of each further feature that the GatewayClass names.
func TestGatewayConformance(t *testing.T) {
	dir := *results
	if dir == "" {
		dir = t.TempDir()
	}
	report := filepath.Join(dir, "report.yaml")
	labtest.Must(t, os.MkdirAll(dir, 0o755))
	labtest.Must(t, os.RemoveAll(report))
	log, err := os.Create(filepath.Join(dir, "gateway.log"))
	labtest.Must(t, err)
	defer log.Close()

	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1", "loadBalancer.addresses=[10.77.0.210-10.77.0.229]"))
	const echo = "registry.k8s.io/gateway-api/echo-basic:"
	// Only the tests for UDP ask the CoreDNS, but all wait for its pod. The image's own lacks a plugin that it needs.
	ingresstest.ImportProgram(t, c, ingresstest.Built(t, "echo-basic"), echo+"v1.5.1", echo+"v1.6.0-dev.3", "registry.k8s.io/coredns/coredns:v1.12.2")
	c.Kubectl("wait", "--for=condition=Accepted", "gatewayclass/nodeinit")
	status, err := c.Lab.Exec(t.Context(), lab.Client, lab.Command{Stdout: log, Stderr: log, Args: []string{
		"env", "KUBECONFIG=" + c.Kubeconfig(), ingresstest.Built(t, "gateway.test"), "-test.v", "-test.timeout=20m", "-gateway-class=nodeinit", "-conformance-profiles=GATEWAY-HTTP",
		"-report-output=" + report, "-organization=nodeinit", "-project=nodeinit", "-url=https://github.com/nodeinit/nodeinit", "-version=dev", "-contact=none", "-cleanup-base-resources=false",
	}})
	labtest.Must(t, err)
	text, err := os.ReadFile(report)
	if fmt.Printf("%s\n", text); err != nil || status != 0 || !regexp.MustCompile(`core:\s+result: success`).Match(text) {
		t.Errorf("they ended with %d (%v): see %s", status, err, log.Name())
	}
}
