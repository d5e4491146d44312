package config_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
)

func TestImagesAndRegistries(t *testing.T) {
	ca := certificate(t)
	got, err := decode(t, valid+fmt.Sprintf(`
images: [nginx, "docker.io/library/nginx:latest", ghcr.io/owner/app:v1]
registries:
  Index.Docker.io: {mirrors: ["HTTPS://Harbor.example.net/v2/hub/", "http://192.0.2.1:5000"]}
  harbor.example.net: {username: "robot$me", password: 'hush "now"', ca: %q}
  "[fd00::1]:5000/": {plainHTTP: yes}
  "*": {mirrors: https://cache.example.net}
`, ca))
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"docker.io/library/nginx:latest", "ghcr.io/owner/app:v1"}; !slices.Equal(got.Images, want) {
		t.Errorf("the images are %v", got.Images)
	}
	want := map[string]config.Registry{
		"docker.io":          {Mirrors: []string{"https://harbor.example.net/v2/hub", "http://192.0.2.1:5000/v2"}},
		"harbor.example.net": {Username: "robot$me", Password: `hush "now"`, CA: ca},
		"[fd00::1]:5000":     {PlainHTTP: true},
		"*":                  {Mirrors: []string{"https://cache.example.net/v2"}},
	}
	if !reflect.DeepEqual(got.Registries, want) || strings.Contains(fmt.Sprintf("%+v", got), "hush") {
		t.Errorf("the registries are %+v", got.Registries)
	}
}

func TestImageAndRegistryMistakes(t *testing.T) {
	hub := func(fields string) string { return "registries: {docker.io: {" + fields + "}}" }
	for text, want := range map[string]string{
		"images: [Owner/App:hush:1]":                       "f:3: images: this is not an image's name",
		"images: [TOKEN]":                                  "looks like a token",
		"registries: [docker.io]":                          "expected lines of `key: value`",
		"registries: {'https://docker.io': {}}":            "no scheme or path",
		"registries: {'me:hush@docker.io': {}}":            "no scheme or path",
		"registries: {'ghcr.io/owner': {}}":                "no scheme or path",
		"registries: {'..': {}}":                           "registries: ",
		"registries: {169.254.169.254: {}}":                "link-local",
		"registries: {docker.io: {}, index.docker.io: {}}": "here twice",
		"registries: {'*': {username: a, password: hush}}": "only mirrors",
		hub("mirror: https://a.example"):                   `nearest valid key is "mirrors"`,
		hub("mirrors: a.example"):                          "registries.docker.io.mirrors: this is not an https or http URL",
		hub("mirrors: 'https://me:hush@a.example'"):        "holds credentials",
		hub("mirrors: 'https://a.example/hub'"):            "root of its API",
		hub("mirrors: 'https://a.example/v2/../x'"):        "root of its API",
		hub("mirrors: 'http://169.254.169.254'"):           "link-local",
		hub("password: hush"):                              "username or password is missing",
		hub("password:hush"):                               "space after its colon",
		hub(`username: a, password: "hush\0"`):             "control character",
		hub("username: a, password: TOKEN"):                "looks like a token",
		hub("plainHTTP: maybe"):                            "not true or false",
		hub("ca: /etc/ca.pem"):                             "not a PEM certificate",
	} {
		if _, err := decode(t, valid+text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q and no secret", text, err, want)
		}
	}
}
