package config_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

func certificate(t *testing.T) string {
	t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	cert, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
}

const s3Keys = "accessKey: hush-a, secretKey: hush/b+"

func TestBackup(t *testing.T) {
	const day = 24 * time.Hour
	ca := certificate(t)
	for text, want := range map[string]config.Backup{
		"{}":                      {Every: day, Keep: 7},
		"{every: , keep: , s3: }": {Every: day, Keep: 7},
		"off":                     {Keep: 7},
		"{every: Off}":            {Keep: 7},
		"{every: false}":          {Keep: 7},
		"{every: 0}":              {Keep: 7},
		"{every: 0s}":             {Keep: 7},
		"{every: 10s, keep: 1}":   {Every: 10 * time.Second, Keep: 1},
		"{s3: {endpoint: 'http://[fd00::1]:9000', bucket: abc, " + s3Keys + "}}": {Every: day, Keep: 7, S3: &config.S3{
			Endpoint: "http://[fd00::1]:9000", Bucket: "abc", AccessKey: "hush-a", SecretKey: "hush/b+",
		}},
		fmt.Sprintf("{s3: {endpoint: 'HTTPS://S3.Example.net/', bucket: abc, prefix: /a//b, region: eu-1, ca: %q, %s}}", ca, s3Keys): {Every: day, Keep: 7, S3: &config.S3{
			Endpoint: "https://s3.example.net", Bucket: "abc", Prefix: "a/b/", Region: "eu-1", CA: ca, AccessKey: "hush-a", SecretKey: "hush/b+",
		}},
	} {
		got, err := decode(t, valid+"backup: "+text)
		if err != nil || !reflect.DeepEqual(got.Backup, want) {
			t.Errorf("%s: got %+v, %+v, %v", text, got, got.Backup.S3, err)
		}
	}
}

func TestBackupMistakes(t *testing.T) {
	keyring, err := pki.NewKeyring("home", token)
	if err != nil {
		t.Fatal(err)
	}
	worker := "cluster: home\ntoken: " + keyring.WorkerToken() + "\n"
	if _, err := decode(t, worker+"backup: {every: 1h}"); err != nil {
		t.Errorf("a worker seed with a schedule is refused: %v", err)
	}
	s3 := func(fields string) string { return valid + "backup: {s3: {" + fields + "}}" }
	endpoint := func(url string) string { return s3("endpoint: '" + url + "'") }
	const place = "endpoint: 'https://s3.example.net', bucket: abc, "
	for _, c := range []struct{ text, want string }{
		{valid + "backup: daily", "expected lines of `key: value`"},
		{valid + "backup:\n  evry: 1h", `f:4: unknown key "evry": the nearest valid key is "every"`},
		{valid + "backup: {every: 7d}", `f:3: backup.every: "7d" is not a duration`},
		{valid + "backup: {every: 9s}", "at least 10s"},
		{valid + "backup: {every: -1h}", "at least 10s"},
		{valid + "backup: {keep: 0}", "out of range"},
		{valid + "backup: {keep: all}", "not a whole number"},
		{worker + "backup: {s3: {" + place + s3Keys + "}}", "f:3: backup: a worker takes no backups"},
		{s3("bucket: abc"), "backup.s3: endpoint is missing"},
		{endpoint("https://s3.example.net"), "bucket is missing"},
		{s3(place + "accessKey: hush"), "secretKey is missing"},
		{s3(place + "secretKey:hush"), "space after its colon"},
		{s3(place + "secretKey: hush now"), "holds a space"},
		{s3(place + "accessKey: TOKEN"), "looks like a token"},
		{s3("bucket: abc/def"), "not a bucket's name"},
		{s3("prefix: a/../b"), "not a folder"},
		{s3("region: eu west"), "not a region"},
		{s3("ca: /etc/ca.pem"), "not a PEM certificate"},
		{s3("ca: '-----BEGIN PRIVATE KEY----- hush'"), "private key"},
		{s3(fmt.Sprintf("endpoint: 'http://nas', bucket: abc, ca: %q, %s", certificate(t), s3Keys)), "no effect"},
		{endpoint("s3.example.net:9000"), "not an https or http URL"},
		{endpoint("https://me:hush@s3.example.net"), "holds credentials"},
		{endpoint("https://s3.example.net/abc"), "under bucket and prefix"},
		{endpoint("https://s3.example.net:70000"), "not a port"},
		{endpoint("http://169.254.169.254"), "f:3: backup.s3.endpoint: 169.254.169.254 is a link-local"},
		{endpoint("http://[::ffff:169.254.169.254]:80"), "link-local"},
		{endpoint("http://[fe80::1%25eth0]"), "link-local"},
		{endpoint("http://100.100.100.200"), "metadata"},
		{endpoint("http://Metadata.Google.Internal."), "metadata"},
		{endpoint("http://2852039166"), "not a machine's address"},
	} {
		_, err := decode(t, c.text)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v, want %q and no secret", c.text, err, c.want)
		}
	}
}

func TestS3KeysAreNeverShown(t *testing.T) {
	s3 := &config.S3{AccessKey: "hush-a", SecretKey: "hush-b"}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v", s3, *s3, s3)
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "s3", s3)
	if err := json.NewEncoder(&out).Encode(config.Config{Backup: config.Backup{S3: s3}}); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(out.String(), "hush") || strings.Count(out.String(), "[secret]") != 13 {
		t.Error(out.String())
	}
}
