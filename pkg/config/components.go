package config

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// Part is something that a cluster can go without, so that it can be replaced:
// coredns, flannel, ingress, kube-proxy, loadBalancer, local-path, metrics-server or network-policy.
type Part string

// Parts lists every Part.
func Parts() []Part {
	parts := make([]Part, len(cluster.Parts))
	for i, name := range cluster.Parts {
		parts[i] = Part(name)
	}
	return parts
}

// Component is a program that takes flags, by the name of its unit.
type Component string

// No node runs local-path-provisioner any more, but seeds that name it must still be read.
var components = []string{
	"containerd", "flannel", "kube-apiserver", "kube-controller-manager", "kube-network-policies", "kube-proxy", "kube-scheduler", "kubelet",
	"local-path-provisioner", "metrics-server",
}

// RunsOnWorkers is false for the programs of the control plane.
func (c Component) RunsOnWorkers() bool {
	return slices.Contains([]Component{"containerd", "flannel", "kube-network-policies", "kube-proxy", "kubelet"}, c)
}

func (c *Config) decodeDisable(v yamlnode.Value) error {
	for _, item := range v.List() {
		text, err := item.Text()
		if err != nil {
			return err
		}
		i := slices.IndexFunc(cluster.Parts, func(part string) bool { return strings.EqualFold(part, text) })
		if i < 0 {
			return item.Errorf("%q cannot be switched off: choose from %s", text, strings.Join(cluster.Parts, ", "))
		}
		c.Disable = append(c.Disable, Part(cluster.Parts[i]))
	}
	slices.Sort(c.Disable)
	c.Disable = slices.Compact(c.Disable)
	return nil
}

func (c *Config) decodeExtraArgs(v yamlnode.Value) error {
	fields, err := v.UniqueFields()
	c.ExtraArgs = map[Component][]string{}
	for _, field := range fields {
		if !slices.Contains(components, field.Name) {
			return field.Unknown(components)
		}
		if c.ExtraArgs[Component(field.Name)], err = flags(field.Value); err != nil {
			return err
		}
	}
	return err
}

// A space would make a flag and its value one word, which no component knows.
var flagForm = regexp.MustCompile(`^(?s)[A-Za-z0-9][A-Za-z0-9._-]*(=.*)?$`)

// flags reads a mapping of names to values, or a list of name=value.
func flags(v yamlnode.Value) (all []string, err error) {
	var fields []yamlnode.Field
	if v.IsMapping() {
		fields, err = v.UniqueFields()
	} else {
		for _, item := range v.List() {
			fields = append(fields, yamlnode.Field{Value: item})
		}
	}
	for _, field := range fields {
		flag, err := field.Text()
		if err != nil {
			return nil, err
		}
		if v.IsMapping() {
			flag = field.Name + "=" + flag
		}
		if flag = strings.TrimLeft(flag, "-"); !flagForm.MatchString(flag) {
			return nil, field.Errorf("this is not a flag: write `name: value`, or a list of `name=value`")
		}
		all = append(all, "--"+flag)
	}
	return all, err
}

func (c *Config) decodeManifests(v yamlnode.Value) error {
	for _, item := range v.List() {
		text, err := manifest(item)
		if err != nil {
			return err
		}
		c.Manifests = append(c.Manifests, text)
	}
	return nil
}

// manifest reads a text, or an object that is written in place, as kubectl would read that.
func manifest(v yamlnode.Value) (string, error) {
	if !v.IsMapping() {
		return v.Verbatim()
	}
	var text []byte
	plain, err := v.PlainCopy()
	if err == nil {
		text, err = yaml.Marshal(plain)
	}
	if err == nil {
		text, err = kubeyaml.YAMLToJSON(text)
	}
	if err != nil {
		return notYAML, nil //nolint:nilerr // The node reports it as it does a bad text, and boots.
	}
	return string(text), nil
}

const notYAML = "{"
