// Package kubeconfig adds one cluster to a user's kubeconfig. It edits the YAML itself,
// because client-go would drop comments and the keys that it does not know.
package kubeconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Result says what a merge did.
type Result struct {
	// Context is also the name of the cluster and of the user.
	Context string
	Current bool
}

var lists = []string{"clusters", "users", "contexts"}

// merge takes a fresh file with one entry in each list, all of one name.
func merge(existing, fresh []byte, others []*yaml.Node) ([]byte, Result, error) {
	added, err := parse(fresh)
	if err != nil {
		return nil, Result{}, err
	}
	document, err := parse(existing)
	if err != nil {
		return nil, Result{}, err
	}
	if added == nil || slices.ContainsFunc(lists, func(list string) bool { return len(at(added.Content[0], list).Content) != 1 }) {
		return nil, Result{}, errors.New("the node sent no kubeconfig")
	}
	ours := added.Content[0]
	wanted := at(ours, "current-context").Value
	if document == nil {
		return merge(append(existing, "\napiVersion: v1\nkind: Config\n"...), fresh, others)
	}

	theirs, name := document.Content[0], wanted
	all := append([]*yaml.Node{theirs}, others...)
	for n := 2; slices.ContainsFunc(all, func(file *yaml.Node) bool { return !isFree(file, name, at(ours, "clusters").Content[0]) }); n++ {
		name = fmt.Sprintf("%s-%d", wanted, n)
	}
	context := at(at(ours, "contexts").Content[0], "context")
	at(context, "cluster").Value, at(context, "user").Value = name, name
	for _, list := range lists {
		entry := at(ours, list).Content[0]
		at(entry, "name").Value = name
		if old := named(theirs, list, name); old.IsZero() {
			entries := append(slices.Clone(at(theirs, list).Content), entry)
			set(theirs, list, &yaml.Node{Kind: yaml.SequenceNode, Content: entries})
		} else {
			update(old, entry)
		}
	}
	current := currentContext(all)
	if current == "" {
		current = name
		set(theirs, "current-context", &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name})
	}

	text, err := encode(document)
	return text, Result{name, current == name}, err
}

func encode(document *yaml.Node) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := errors.Join(encoder.Encode(document), encoder.Close())
	return text.Bytes(), err
}

func currentContext(files []*yaml.Node) string {
	for _, file := range files {
		if current := at(file, "current-context"); current.Value != "" && current.Tag != "!!null" {
			return current.Value
		}
	}
	return ""
}

// parse returns nil for a file with nothing but comments.
func parse(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("it is not valid YAML: %w", err)
	}
	top := document.Content[0]
	sound := top.Kind == yaml.MappingNode && errors.Is(decoder.Decode(new(yaml.Node)), io.EOF)
	for _, list := range lists {
		entries := at(top, list)
		sound = sound && (entries.IsZero() || entries.Kind == yaml.SequenceNode || entries.Tag == "!!null")
	}
	if kind := at(top, "kind").Value; !sound || kind != "Config" && (kind != "" || at(top, "clusters").IsZero()) {
		return nil, errors.New("it is not a kubeconfig")
	}
	return &document, nil
}

// isFree reports whether a name is unused, or used for this same cluster, which its CA tells.
func isFree(file *yaml.Node, name string, cluster *yaml.Node) bool {
	if old := named(file, "clusters", name); old.IsZero() || authorityOf(old) != authorityOf(cluster) && !isFormer(old, cluster) {
		return !slices.ContainsFunc(lists, func(list string) bool { return !named(file, list, name).IsZero() })
	}
	// Its user must serve no other cluster, and its context must be for nothing else.
	return !slices.ContainsFunc(at(file, "contexts").Content, func(entry *yaml.Node) bool {
		cluster, user := at(at(entry, "context"), "cluster").Value, at(at(entry, "context"), "user").Value
		return user == name && cluster != name || at(entry, "name").Value == name && user != name
	})
}

// update keeps what the user added to an entry, such as a namespace.
func update(old, fresh *yaml.Node) {
	for pair := range slices.Chunk(fresh.Content, 2) {
		if inner := at(old, pair[0].Value); inner.Kind == yaml.MappingNode && pair[1].Kind == yaml.MappingNode {
			update(inner, pair[1])
		} else {
			set(old, pair[0].Value, pair[1])
		}
		// kubectl refuses a key's data beside its file.
		if file, isData := strings.CutSuffix(pair[0].Value, "-data"); isData {
			old.Content = slices.Concat(slices.DeleteFunc(slices.Collect(slices.Chunk(old.Content, 2)), func(p []*yaml.Node) bool { return p[0].Value == file })...)
		}
	}
}

// at returns a zero node for a key that is not there.
func at(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if mapping.Kind == yaml.MappingNode && pair[0].Value == key {
			if pair[1].Alias != nil {
				return pair[1].Alias
			}
			return pair[1]
		}
	}
	return &yaml.Node{}
}

func named(file *yaml.Node, list, name string) *yaml.Node {
	entries := at(file, list).Content
	if i := slices.IndexFunc(entries, func(entry *yaml.Node) bool { return at(entry, "name").Value == name }); i >= 0 {
		return entries[i]
	}
	return &yaml.Node{}
}

func set(mapping *yaml.Node, key string, value *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if old := pair[1]; pair[0].Value == key {
			value.Anchor, value.HeadComment, value.LineComment, value.FootComment = old.Anchor, old.HeadComment, old.LineComment, old.FootComment
			pair[1] = value
			return
		}
	}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
}
