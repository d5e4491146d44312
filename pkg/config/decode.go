package config

import (
	"errors"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

const (
	minReplaceAfter = 5 * time.Second
	maxInitialNodes = 1000
)

// Block is the mapping under a nodeinit key, and the file that errors name.
type Block struct {
	File string
	Node *yaml.Node
}

func (b Block) value() yamlnode.Value {
	v := yamlnode.Wrap(b.File, b.Node)
	v.Name = "nodeinit"
	return v
}

// Fields joins blocks key by key, without checking values; a later block's keys win.
func Fields(blocks ...Block) ([]yamlnode.Field, error) {
	var fields []yamlnode.Field
	for _, block := range blocks {
		more, err := block.value().UniqueFields()
		if err != nil {
			return nil, err
		}
		later := yamlnode.ByName(more)
		fields = slices.DeleteFunc(fields, func(f yamlnode.Field) bool { return later[f.Name].Node != nil })
		fields = append(fields, more...)
	}
	return fields, nil
}

// Decode checks blocks and joins them key by key; a later block's keys win.
// Its errors give file and line, and never repeat the token. The caller limits
// nesting and aliases, as package seed does.
func Decode(blocks ...Block) (Config, error) {
	fields, err := Fields(blocks...)
	if err != nil {
		return Config{}, err
	}
	var whole yamlnode.Value
	if len(blocks) > 0 {
		whole = blocks[len(blocks)-1].value()
	}

	c := Defaults()
	given := yamlnode.ByName(fields)
	for _, field := range fields {
		if err := c.decodeField(field); err != nil {
			return Config{}, err
		}
	}
	switch {
	case c.Cluster == "":
		return Config{}, whole.Errorf("cluster is missing: indent `cluster: NAME` under `nodeinit:`")
	case c.Token == "":
		return Config{}, whole.Errorf("token is missing: copy it from the cluster's seed, or make a new seed with `nodeinit init`")
	}
	if err := errors.Join(c.checkToken(given), c.checkRanges(given), c.checkZone(given), c.checkPool(given), c.checkIngress(given)); err != nil {
		return Config{}, err
	}
	return c, nil
}

func (c *Config) decodeField(field yamlnode.Field) error {
	key, known := KeyNamed(field.Name)
	switch {
	case !known:
		var names []string
		for _, key := range blockKeys {
			names = append(names, key.Name)
		}
		return field.Unknown(slices.Sorted(slices.Values(names)))
	case field.IsEmpty():
		return nil
	}
	return key.decode(c, field.Value)
}

func (c *Config) decodeCluster(v yamlnode.Value) (err error) {
	if c.Cluster, err = v.PublicText(); err != nil {
		return err
	}
	if len(validation.IsDNS1123Label(c.Cluster)) > 0 {
		return v.Errorf("%q is not a DNS label: use up to 63 lower-case letters, digits and inner hyphens", c.Cluster)
	}
	return nil
}

func (c *Config) decodeToken(v yamlnode.Value) error {
	text, err := v.Text()
	if err != nil {
		return err
	}
	// Editors wrap long lines, and YAML joins them with a space.
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	if _, err := pki.ParseToken(text); err != nil {
		return v.Errorf("%v", err)
	}
	c.Token = Token(text)
	return nil
}

func (c *Config) decodeInitialNodes(v yamlnode.Value) (err error) {
	if c.InitialNodes, err = v.Int(); err != nil {
		return err
	}
	if c.InitialNodes < 0 || c.InitialNodes > maxInitialNodes {
		return v.Errorf("%d is out of range: give the number of machines in the first batch, 1 to %d", c.InitialNodes, maxInitialNodes)
	}
	return nil
}

func (c *Config) decodeControlPlanes(v yamlnode.Value) (err error) {
	if c.ControlPlanes, err = v.Int(); err != nil {
		return err
	}
	if !slices.Contains([]int{1, 3, 5}, c.ControlPlanes) {
		return v.Errorf("%d is not a size that etcd is run at: use 1, 3 or 5", c.ControlPlanes)
	}
	return nil
}

func (c *Config) decodeRole(v yamlnode.Value) error {
	text, err := v.Text()
	if err != nil {
		return err
	}
	switch c.Role = Role(strings.ToLower(text)); c.Role {
	case RoleAuto, RoleControlPlane, RoleWorker, RoleEdge:
		return nil
	}
	return v.Errorf("%q is not a role: use auto, control-plane, worker or edge", text)
}

func (c *Config) decodeAPIBalancer(v yamlnode.Value) error {
	text, err := v.Text()
	if c.APIBalancer = Balance(strings.ToLower(text)); err == nil && c.APIBalancer != BalanceRoundRobin && c.APIBalancer != BalancePriority {
		return v.Errorf("%q is not a way to balance: use round-robin or priority", text)
	}
	return err
}

func (c *Config) decodeReplaceAfter(v yamlnode.Value) error {
	text, err := v.Text()
	if err != nil {
		return err
	}
	if c.ReplaceAfter, err = time.ParseDuration(text); err != nil {
		return v.Errorf("%q is not a duration: write it with a unit, such as 90s, 10m or 1h", text)
	}
	if c.ReplaceAfter < minReplaceAfter {
		return v.Errorf("%s is too short: use at least %s", c.ReplaceAfter, minReplaceAfter)
	}
	return nil
}

func (c *Config) checkToken(given map[string]yamlnode.Value) error {
	token, err := pki.ParseToken(string(c.Token))
	switch {
	case err != nil || token.IsFull():
		return err
	case c.Role == RoleControlPlane:
		return given["role"].Errorf("a worker token cannot join the control plane: remove role, or use the full token")
	case c.InitialNodes > 0:
		return given["initialNodes"].Errorf("a worker token cannot found a cluster: remove initialNodes, or use the full token")
	case c.Backup.S3 != nil:
		return given["backup"].Errorf("a worker takes no backups and must not hold the bucket's keys: remove s3, or use the full token")
	}
	return nil
}
