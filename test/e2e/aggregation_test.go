//go:build e2e && linux

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/nodeinit/nodeinit/test/labtest"
)

const frontProxyCAVariable = "E2E_FRONT_PROXY_CA"

// checkAggregation runs this test program in a pod, as an extension API server
// that trusts what the cluster publishes for such servers.
func checkAggregation(t *testing.T, c *labtest.Cluster) {
	self, err := os.Executable()
	labtest.Must(t, err)
	program, err := os.ReadFile(self)
	labtest.Must(t, err)
	c.ExecInput("n3", string(program), "sh", "-c", "cat > /var/tmp/extension && chmod +x /var/tmp/extension")
	c.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: extension, namespace: kube-system, labels: {app: extension}}
spec:
  nodeName: n3
  volumes: [{name: program, hostPath: {path: /var/tmp/extension}}]
  containers:
    - name: main
      image: %s
      command: [/extension]
      volumeMounts: [{name: program, mountPath: /extension}]
      env:
        - name: %s
          valueFrom: {configMapKeyRef: {name: extension-apiserver-authentication, key: requestheader-client-ca-file}}
---
apiVersion: v1
kind: Service
metadata: {name: extension, namespace: kube-system}
spec: {selector: {app: extension}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.test.example.net}
spec:
  group: test.example.net
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 10
  insecureSkipTLSVerify: true
  service: {name: extension, namespace: kube-system}
`, labtest.Toolbox, frontProxyCAVariable))
	c.WaitKubectl("front-proxy-client speaks for nodeinit-admin", "get", "--raw", "/apis/test.example.net/v1/who")
	c.Kubectl("delete", "apiservice", "v1.test.example.net")
}

// serveExtensionAPI never returns.
func serveExtensionAPI(frontProxyCA string) {
	mux := http.NewServeMux()
	mux.HandleFunc("/apis/test.example.net/v1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"test.example.net/v1","resources":[]}`)
	})
	mux.HandleFunc("/apis/test.example.net/v1/who", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s speaks for %s", r.TLS.PeerCertificates[0].Subject.CommonName, r.Header.Get("X-Remote-User"))
	})
	listener, err := net.Listen("tcp", ":8443")
	if err != nil {
		panic(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}}
	server.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	server.TLS.ClientCAs.AppendCertsFromPEM([]byte(frontProxyCA))
	server.StartTLS()
	select {}
}
