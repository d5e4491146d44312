//go:build e2e && linux

package scenarios

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/certtest"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// The provider is two files behind HAProxy, which is all of one that an API server sees.
func TestAProvidersTokensCountOnceTheSeedNamesIt(t *testing.T) {
	c := labtest.Up(t, "1")
	dir, issuer := t.TempDir(), "https://"+lab.ClientAddress+":8443"
	ca, certFile, keyFile := certtest.Write(t, dir, lab.ClientAddress)
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	encode := base64.RawURLEncoding.EncodeToString
	c.WriteFile("provider/tls.pem", string(must(os.ReadFile(certFile)))+string(must(os.ReadFile(keyFile))))
	c.WriteFile("provider/about", fmt.Sprintf(`{"issuer": %q, "jwks_uri": "%[1]s/keys"}`, issuer))
	c.WriteFile("provider/keys", fmt.Sprintf(`{"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, encode(key.N.Bytes())))
	c.WriteFile("provider/haproxy.cfg", `frontend provider
  mode http
  timeout client 10s
  bind `+lab.ClientAddress+`:8443 ssl crt provider/tls.pem
  http-request return status 200 content-type application/json file provider/keys if { path /keys }
  http-request return status 200 content-type application/json file provider/about
`)
	c.Background("haproxy", "-db", "-f", "provider/haproxy.cfg")
	whoIs := func(audience string) (string, error) {
		claims := fmt.Sprintf(`{"iss": %q, "aud": %q, "exp": %d, "email": "kim@example.net", "groups": ["system:masters"]}`, issuer, audience, time.Now().Unix()+600)
		signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode([]byte(claims))
		digest := sha256.Sum256([]byte(signed))
		token := signed + "." + encode(must(rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])))
		return as(c, "/dev/null", "--server", "https://"+lab.VIP+":6443", "--insecure-skip-tls-verify", "--token", token,
			"auth", "whoami", "-o", "jsonpath={.status.userInfo.username} {.status.userInfo.groups[0]}")
	}
	_, err := whoIs("kubernetes")
	labtest.Fails(t, "a token without the key", err, "logged in")

	c.WriteSeed("next", fmt.Sprintf("oidc: {issuer: %q, clientID: kubernetes, ca: %q}", issuer, ca))
	c.Nodeinit("apply", "--seed", "next", "--yes")
	c.Eventually("the token counts", func() error {
		who, err := whoIs("kubernetes")
		return cmp.Or(err, labtest.Same(who, "oidc:kim@example.net oidc:system:masters"))
	})
	_, err = whoIs("another-program")
	labtest.Fails(t, "a token for another client", err, "logged in")
}
