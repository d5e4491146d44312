package lab

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// VIP is the cluster's address, unless the seed is changed.
const VIP = "10.77.0.200"

// Seed says how a machine's seed differs from the lab's. At most one field may be set.
type Seed struct {
	// Set holds changes to the nodeinit block, as KEY=VALUE. Dots in KEY nest,
	// VALUE is YAML, and an empty VALUE removes the key. The result must be a valid seed.
	Set []string
	// Files is the whole seed, unchecked. Only a missing meta-data is added.
	Files seed.Files
	// None gives the machine no seed at all.
	None bool
}

// files returns the seed of the machine of that name.
func (s Seed) files(name string, labUserData []byte) (seed.Files, error) {
	files := seed.Files{"meta-data": fmt.Appendf(nil, "instance-id: %[1]s\nlocal-hostname: %[1]s\n", name)}
	switch {
	case len(s.Set) > 0 && (s.None || s.Files != nil), s.None && s.Files != nil:
		return nil, invalid("a seed can be changed, given whole or left out, but only one of these")
	case s.None:
		return nil, nil
	case s.Files != nil:
		for file := range s.Files {
			if !filepath.IsLocal(file) || filepath.Base(file) != file {
				return nil, invalid("%q is not the name of a file in a seed", file)
			}
		}
		maps.Copy(files, s.Files)
		return files, nil
	}
	userData, err := changeUserData(labUserData, s.Set)
	files["user-data"] = userData
	return files, err
}

func newUserData(cluster string, initialNodes int, changes []string) ([]byte, error) {
	return changeUserData(fmt.Appendf(nil, "nodeinit:\n  cluster: %q\n  token: %s\n  initialNodes: %d\n  vip: %s\n",
		cluster, pki.NewToken(), initialNodes, VIP), changes)
}

// changeUserData works on YAML nodes, so that a value reaches the seed as it was typed.
func changeUserData(userData []byte, changes []string) ([]byte, error) {
	const header = "#cloud-config\n"
	var document yaml.Node
	if err := yaml.Unmarshal(bytes.TrimPrefix(userData, []byte(header)), &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, errors.New("the lab's user-data is empty; take the lab down and up again")
	}
	for _, change := range changes {
		if err := applyChange(document.Content[0], change); err != nil {
			return nil, err
		}
	}
	changed := bytes.NewBufferString(header)
	encoder := yaml.NewEncoder(changed)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(&document), encoder.Close()); err != nil {
		return nil, err
	}
	if _, err := seed.Parse(seed.Files{"user-data": changed.Bytes()}); err != nil {
		return nil, invalid("--set gives a bad seed: %w", err)
	}
	return changed.Bytes(), nil
}

func applyChange(root *yaml.Node, change string) error {
	key, text, found := strings.Cut(change, "=")
	path := splitKey(key)
	if !found || slices.Contains(path, "") {
		return invalid("--set %s is not KEY=VALUE; write for example --set controlPlanes=5", key)
	}
	var value yaml.Node
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		return invalid("the value of --set %s is not YAML (%w); quote it", key, err)
	}
	remove := len(value.Content) == 0
	if remove && strings.TrimSpace(text) != "" {
		return invalid("the value of --set %s is only a YAML comment; quote it", key)
	}

	node := root
	path = append([]string{"nodeinit"}, path...)
	for depth, name := range path {
		if node.Kind != yaml.MappingNode {
			return invalid("--set %s: %s has no keys inside it", key, path[max(depth-1, 0)])
		}
		i := 0
		for i < len(node.Content) && node.Content[i].Value != name {
			i += 2
		}
		missing := i == len(node.Content)
		switch {
		case remove && missing:
			return nil
		case remove && depth == len(path)-1:
			node.Content = slices.Delete(node.Content, i, i+2)
			return nil
		case missing:
			node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, &yaml.Node{Kind: yaml.MappingNode})
		}
		node = node.Content[i+1]
	}
	*node = *value.Content[0]
	return nil
}

// splitKey splits at dots, except those written as `\.`, which label names need.
func splitKey(key string) []string {
	path := strings.Split(strings.ReplaceAll(key, `\.`, "\x00"), ".")
	for i := range path {
		path[i] = strings.ReplaceAll(path[i], "\x00", ".")
	}
	return path
}

// standing is what a machine's seed lets it become in the lab's cluster.
type standing int

const (
	outsider standing = iota
	worker
	mayVote
)

// standingOf takes the lab's former tokens too, since a rotation leaves the machines' seeds as they are.
func standingOf(machine, lab config.Config, former ...string) standing {
	ours, labErr := pki.KeyringOf(lab.Cluster, pki.Tokens{All: []string{string(lab.Token)}, Phase: pki.Alone}.WithFormer(former))
	theirs, machineErr := pki.NewKeyring(machine.Cluster, string(machine.Token))
	switch {
	case labErr != nil || machineErr != nil || machine.Cluster != lab.Cluster || !ours.Knows(theirs.Fingerprint()):
		return outsider
	case theirs.IsFull() && (machine.Role == config.RoleAuto || machine.Role == config.RoleControlPlane):
		return mayVote
	}
	return worker
}

// impliedVoters is the largest odd number that both limits allow.
func impliedVoters(eligible, controlPlanes int) int {
	voters := min(eligible, controlPlanes)
	return max(voters-1+voters%2, 0)
}
