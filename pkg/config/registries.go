package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/distribution/reference"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

// AnyRegistry is the key under registries that stands for every registry without mirrors of its own.
const AnyRegistry = "*"

// Registry is how a node reaches one registry. A mirror's login and CA are under the mirror's own host.
type Registry struct {
	// Mirrors are URLs to try first, in order. Each ends in the root of its API: /v2, or a path below that.
	Mirrors  []string
	Username string
	Password Secret
	// CA holds PEM certificates that are trusted beside the system's.
	CA string
	// PlainHTTP is true for a registry that has no TLS.
	PlainHTTP bool
}

var mirrorPath = regexp.MustCompile(`^(/v2(/\w[\w.-]*)*)?$`)

func (c *Config) decodeImages(v yamlnode.Value) error {
	for _, item := range v.List() {
		text, err := item.PublicText()
		if err != nil {
			return err
		}
		name, err := reference.ParseDockerRef(text)
		if err != nil {
			// An image's name may have been given a password.
			return item.Errorf("this is not an image's name: write one in lower case, such as nginx:1.29 or ghcr.io/owner/app:v1")
		}
		if !slices.Contains(c.Images, name.String()) {
			c.Images = append(c.Images, name.String())
		}
	}
	return nil
}

func (c *Config) decodeRegistries(v yamlnode.Value) error {
	fields, err := v.UniqueFields()
	if err != nil {
		return err
	}
	c.Registries = map[string]Registry{}
	for _, field := range fields {
		key := field.Key()
		key.Name = v.Name
		host, err := registryHost(key)
		if err != nil {
			return err
		}
		if _, repeated := c.Registries[host]; repeated {
			return key.Errorf("%s is here twice, in two spellings: keep one", host)
		}
		field.Name = v.Name + "." + host
		if c.Registries[host], err = decodeRegistry(host, field.Value); err != nil {
			return err
		}
	}
	return nil
}

// registryHost returns a registry's host as it stands in an image's name.
func registryHost(key yamlnode.Value) (string, error) {
	text, err := key.PublicText()
	if err != nil || text == AnyRegistry {
		return text, err
	}
	u, err := url.Parse("//" + strings.TrimSuffix(text, "/"))
	if err != nil || u.Host == "" || u.Host != strings.TrimSuffix(text, "/") {
		return "", key.Errorf("a key here is a registry's host, with no scheme or path: write one such as docker.io or registry.example.net:5000")
	}
	host, err := hostAndPort(key, u)
	return canonicalRegistry(host), err
}

func canonicalRegistry(host string) string {
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return "docker.io"
	}
	return host
}

func decodeRegistry(host string, v yamlnode.Value) (r Registry, _ error) {
	err := decodeKeys(v, map[string]func(yamlnode.Value) error{
		"mirrors":   r.decodeMirrors,
		"username":  func(v yamlnode.Value) (err error) { r.Username, err = loginText(v); return err },
		"password":  func(v yamlnode.Value) error { text, err := loginText(v); r.Password = Secret(text); return err },
		"ca":        func(v yamlnode.Value) (err error) { r.CA, err = certificates(v); return err },
		"plainHTTP": func(v yamlnode.Value) (err error) { r.PlainHTTP, err = boolean(v); return err },
	})
	switch {
	case err != nil:
		return r, err
	case (r.Username == "") != (r.Password == ""):
		return r, v.Errorf("username or password is missing: give both, or neither")
	case r.PlainHTTP && r.CA != "":
		return r, v.Errorf("ca has no effect with plainHTTP: remove one of them")
	case host == AnyRegistry && (r.Username != "" || r.CA != "" || r.PlainHTTP):
		return r, v.Errorf("only mirrors can be set for every registry: put a mirror's login and ca under its own host")
	}
	return r, nil
}

func (r *Registry) decodeMirrors(v yamlnode.Value) error {
	for _, item := range v.List() {
		origin, path, err := serverURL(item, "username and password, below the mirror's own host")
		if err != nil {
			return err
		}
		if !mirrorPath.MatchString(path) {
			return item.Errorf("a mirror's path is the root of its API: write none, or one such as /v2/dockerhub")
		}
		if path == "" {
			path = "/v2"
		}
		if !slices.Contains(r.Mirrors, origin+path) {
			r.Mirrors = append(r.Mirrors, origin+path)
		}
	}
	return nil
}

// loginText reads what is sent to a registry. It may span lines, as a service account's key does.
func loginText(v yamlnode.Value) (string, error) {
	text, err := v.PublicText()
	if err == nil && strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' }) {
		return "", v.Errorf("this holds a control character: copy it again")
	}
	return text, err
}

func boolean(v yamlnode.Value) (bool, error) {
	text, err := v.Text()
	switch text = strings.ToLower(text); {
	case err != nil || isOff(text) || text == "no":
		return false, err
	case slices.Contains([]string{"true", "yes", "on", "1"}, text):
		return true, nil
	}
	return false, v.Errorf("this is not true or false")
}
