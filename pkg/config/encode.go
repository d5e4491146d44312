package config

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

// Get returns the key's value, with its secrets, in a form that encodes as JSON and that Set reads.
// All spellings of one value give the same. It is not for founding keys.
func (k Key) Get(c Config) any { return k.encode(c) }

// Set reads a value into a configuration that has the key's default. Unlike Decode, it checks no key against another.
func (k Key) Set(c *Config, v yamlnode.Value) error { return k.decode(c, v) }

// key returns the part of extraArgs that is for this component.
func (c Component) key(whole Key) Key {
	whole.Name, whole.Workers, whole.Restarts = extraArgs+"."+string(c), c.RunsOnWorkers(), []string{string(c)}
	whole.encode = func(config Config) any { return texts(config.ExtraArgs[c]) }
	whole.decode = func(config *Config, v yamlnode.Value) (err error) {
		if config.ExtraArgs == nil {
			config.ExtraArgs = map[Component][]string{}
		}
		config.ExtraArgs[c], err = flags(v)
		return err
	}
	return whole
}

type object = map[string]any

// texts is nil for an empty list, as entries is for an empty mapping.
func texts[T any](items []T) (all []string) {
	for _, item := range items {
		all = append(all, fmt.Sprint(item))
	}
	return all
}

func entries[From, To any](from map[string]From, encode func(From) To) map[string]To {
	if len(from) == 0 {
		return nil
	}
	to := map[string]To{}
	for name, value := range from {
		to[name] = encode(value)
	}
	return to
}

func asIs(text string) string { return text }

// given leaves out what is not set, so that a field which a later version adds changes no stored value.
func given(o object) object {
	maps.DeleteFunc(o, func(_ string, value any) bool { return reflect.ValueOf(value).IsZero() })
	return o
}

func encodeLoadBalancer(c Config) any {
	return given(object{"addresses": texts(c.LoadBalancer.Addresses)})
}

func encodeProxy(c Config) any {
	return given(object{"url": string(c.Proxy.URL), "noProxy": texts(c.Proxy.NoProxy)})
}

func encodeRegistry(r Registry) object {
	return given(object{"mirrors": texts(r.Mirrors), "username": r.Username, "password": string(r.Password), "ca": r.CA, "plainHTTP": r.PlainHTTP})
}

func encodeBackup(c Config) any {
	backup := object{"every": "off", "keep": c.Backup.Keep}
	if c.Backup.Every > 0 {
		backup["every"] = c.Backup.Every.String()
	}
	if s := c.Backup.S3; s != nil {
		backup["s3"] = given(object{
			"endpoint": s.Endpoint, "bucket": s.Bucket, "prefix": s.Prefix, "region": s.Region,
			"accessKey": string(s.AccessKey), "secretKey": string(s.SecretKey), "ca": s.CA,
		})
	}
	return backup
}
