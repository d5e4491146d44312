package cache

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
)

// entry is the last answer to a query: a list, or else a Body.
type entry struct {
	Query query           `json:"query"`
	Body  json.RawMessage `json:"body,omitempty"`
	List  *list           `json:"list,omitempty"`
	// FormerToken is what a pod may still use until it reads the new one.
	FormerToken string `json:"formerToken,omitempty"`
}

type list struct {
	metav1.TypeMeta
	// Version is the revision up to which Items are complete.
	Version uint64                     `json:"version"`
	Items   map[string]json.RawMessage `json:"items"`
}

// wireList is a list as the API has it.
type wireList struct {
	metav1.TypeMeta
	Metadata metav1.ListMeta   `json:"metadata"`
	Items    []json.RawMessage `json:"items"`
}

// event is one line of a watch.
type event struct {
	Type   apiwatch.EventType `json:"type"`
	Object json.RawMessage    `json:"object"`
}

// identify returns the zero version for what has none.
func identify(object json.RawMessage) (key string, version uint64) {
	var named struct {
		Metadata struct{ Namespace, Name, ResourceVersion string }
	}
	_ = json.Unmarshal(object, &named)
	return named.Metadata.Namespace + "/" + named.Metadata.Name, parseVersion(named.Metadata.ResourceVersion)
}

func parseVersion(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}

// entryOf passes each item of a list through edit.
func entryOf(q query, body []byte, edit func(json.RawMessage) json.RawMessage) *entry {
	var wire wireList
	if json.Unmarshal(body, &wire) != nil || wire.Items == nil || parseVersion(wire.Metadata.ResourceVersion) == 0 || wire.Metadata.Continue != "" {
		return &entry{Query: q, Body: compact(body)}
	}
	l := &list{wire.TypeMeta, parseVersion(wire.Metadata.ResourceVersion), map[string]json.RawMessage{}}
	for _, item := range wire.Items {
		key, _ := identify(item)
		l.Items[key] = compact(edit(item))
	}
	return &entry{Query: q, List: l}
}

// compact gives valid JSON the form that it has when it is read back from the disk.
func compact(text json.RawMessage) json.RawMessage {
	encoded, _ := json.Marshal(text)
	return encoded
}

func (e *entry) answer() []byte {
	if e.List == nil {
		return e.Body
	}
	wire := wireList{e.List.TypeMeta, metav1.ListMeta{ResourceVersion: strconv.FormatUint(e.List.Version, 10)}, []json.RawMessage{}}
	for _, key := range slices.Sorted(maps.Keys(e.List.Items)) {
		wire.Items = append(wire.Items, e.List.Items[key])
	}
	encoded, _ := json.Marshal(wire) // Each item is valid JSON.
	return encoded
}

func (e *entry) size() int {
	const overhead = 4096 // A file takes a block.
	size := overhead + len(e.Body)
	if e.List != nil {
		for key, item := range e.List.Items {
			size += len(key) + len(item)
		}
	}
	return size
}

// heartbeat is what changes in a Node when nothing has.
var heartbeat = regexp.MustCompile(`"lastHeartbeatTime":"[^"]*"`)

// sameObject goes by the version where there is one, since a list and a watch spell one object differently.
func (e *entry) sameObject(a, b json.RawMessage) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	_, versionA := identify(a)
	_, versionB := identify(b)
	if versionA != 0 && versionA == versionB {
		return true
	}
	if e.Query.isOf("nodes") {
		return bytes.Equal(withoutHeartbeat(a), withoutHeartbeat(b))
	}
	return bytes.Equal(a, b)
}

func withoutHeartbeat(node json.RawMessage) []byte {
	var parts struct{ Metadata, Spec, Status json.RawMessage }
	if json.Unmarshal(node, &parts) != nil || parts.Metadata == nil {
		return node
	}
	var metadata metav1.ObjectMeta
	_ = json.Unmarshal(parts.Metadata, &metadata)
	metadata.ManagedFields, metadata.ResourceVersion = nil, ""
	encoded, _ := json.Marshal(metadata)
	return slices.Concat(encoded, parts.Spec, heartbeat.ReplaceAll(parts.Status, nil))
}

// says reports whether the other entry is not worth a write.
func (e *entry) says(other *entry) bool {
	if e.List == nil || other.List == nil {
		return e.List == other.List && e.sameObject(e.Body, other.Body)
	}
	return maps.EqualFunc(e.List.Items, other.List.Items, e.sameObject)
}

// apply takes an event from a watch that has come as far as position. It fails if
// the list has not, since what lies between would be missing from it for good.
func (e *entry) apply(position uint64, ev event) (changed, ok bool) {
	key, version := identify(ev.Object)
	switch {
	case position > e.List.Version:
		return false, false
	case ev.Type == apiwatch.Error || version < e.List.Version:
		return false, true
	case ev.Type == apiwatch.Deleted:
		_, changed = e.List.Items[key]
		delete(e.List.Items, key)
	case ev.Type != apiwatch.Bookmark:
		changed = !e.sameObject(e.List.Items[key], ev.Object)
		e.List.Items[key] = compact(ev.Object)
	}
	e.List.Version = version
	return changed, true
}
