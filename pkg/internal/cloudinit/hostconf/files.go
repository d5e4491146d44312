package hostconf

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

const (
	maxContent  = 16 << 20
	defaultMode = 0o644
)

var (
	// The rest of the root file system is read-only.
	writable = []string{"/data", "/etc", "/home", "/media", "/mnt", "/opt", "/root", "/run", "/srv", "/storage", "/tmp", "/usr/local", "/var", "/volumes"}
	// The daemon's state and keys, and what is no file.
	reserved = []string{"/var/lib/nodeinit", "/run/nodeinit", "/var/run/nodeinit", "/dev", "/proc", "/sys"}

	ownerName = regexp.MustCompile(`^[\w.-]*(:[\w.-]*)?$`)
	notBase64 = regexp.MustCompile(`[^A-Za-z0-9+/]`)
)

// File is one entry of `write_files`, decoded.
type File struct {
	Path    string
	Content []byte
	// Mode has the twelve bits of chmod.
	Mode uint32
	// Owner is "user", "user:group" or empty.
	Owner  string
	Append bool
}

// Lasts reports whether the file is on the data partition, and so outlasts a boot.
func (f File) Lasts() bool {
	return isUnder(f.Path, []string{"/etc/cni/net.d", "/etc/containerd"}) || !isUnder(f.Path, []string{"/etc", "/run", "/tmp", "/var/run"})
}

// IsNamedIn reports whether one of a component's flags has the file as its value.
func (f File) IsNamedIn(flags []string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool { return strings.HasSuffix(flag, "="+f.Path) })
}

// MarshalYAML gives the entry as ReadFiles reads it.
func (f File) MarshalYAML() (any, error) {
	entry := struct {
		Path        string     `yaml:"path"`
		Permissions string     `yaml:"permissions"`
		Owner       string     `yaml:"owner,omitempty"`
		Append      bool       `yaml:"append,omitempty"`
		Encoding    string     `yaml:"encoding,omitempty"`
		Content     *yaml.Node `yaml:"content"`
	}{Path: f.Path, Permissions: fmt.Sprintf("%04o", f.Mode), Owner: f.Owner, Append: f.Append, Content: yamlnode.TextNode(string(f.Content))}
	// Anything else might be taken for an editor's damage to the seed, and repaired.
	isPlain := func(r rune) bool { return r == '\n' || r >= ' ' && r < utf8.RuneSelf-1 && r != '`' }
	if bytes.ContainsFunc(f.Content, func(r rune) bool { return !isPlain(r) }) || len(bytes.TrimLeft(f.Content, " \n")) < len(f.Content) {
		entry.Encoding, entry.Content.Value = "b64", base64.StdEncoding.EncodeToString(f.Content)
	}
	return entry, nil
}

// ReadFiles reads `write_files`.
func ReadFiles(v yamlnode.Value, notes *Notes) (files []File, _ error) {
	room := maxContent
	for _, entry := range v.List() {
		keys, err := entry.Keys()
		if err != nil {
			return nil, err
		}
		if keys["path"].IsEmpty() {
			return nil, entry.Errorf("this entry needs a path")
		}
		file, err := readAttributes(keys)
		switch {
		case err != nil:
			return nil, err
		case !isUnder(file.Path, writable):
			notes.add(keys["path"].Errorf("%s is not written, since only %s are writable", file.Path, strings.Join(writable, ", ")))
			continue
		case isUnder(file.Path, []string{"/etc/netplan", "/run/netplan"}):
			notes.add(keys["path"].Errorf("%s is not written: give its content as network-config", file.Path))
			continue
		case !keys["source"].IsEmpty():
			notes.add(keys["source"].Errorf("nothing is fetched: give the file under content"))
			if keys["content"].Node == nil {
				continue
			}
		}
		if file.Content, err = readContent(keys["content"], keys["encoding"], room, notes); err != nil {
			return nil, err
		}
		files, room = append(files, file), room-len(file.Content)
	}
	return files, nil
}

func isUnder(name string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name, folder+"/") })
}

func readAttributes(keys map[string]yamlnode.Value) (file File, err error) {
	if file.Path, err = keys["path"].PublicText(); err != nil {
		return File{}, err
	}
	file.Path = path.Join("/", file.Path)
	if strings.ContainsFunc(file.Path, unicode.IsControl) || isUnder(file.Path+"/", reserved) {
		return File{}, keys["path"].Errorf("%q is not a place that a seed may write to: choose one under /etc or /var", file.Path)
	}
	if file.Owner, err = keys["owner"].Text(); err != nil || !ownerName.MatchString(file.Owner) {
		return File{}, keys["owner"].Errorf("write a user, or user:group")
	}
	if file.Append, err = keys["append"].Bool(); err != nil {
		return File{}, err
	}
	file.Mode, err = readMode(keys["permissions"])
	return file, err
}

// decimalModes are what a tool that went through JSON makes of the common modes, such as 420 of 0644.
var decimalModes = []int{0o400, 0o440, 0o444, 0o500, 0o550, 0o555, 0o600, 0o640, 0o644, 0o660, 0o664, 0o666, 0o700, 0o750, 0o755, 0o770, 0o775, 0o777}

func readMode(v yamlnode.Value) (uint32, error) {
	text, err := v.Text()
	if err != nil || text == "" {
		return defaultMode, err
	}
	base := 8
	if n, _ := v.Int(); v.Node.Tag == "!!int" && text[0] != '0' && slices.Contains(decimalModes, n) {
		base = 10
	}
	mode, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), base, 12)
	if err != nil {
		return 0, v.Errorf("%q is not a file's mode: write one such as '0644'", text)
	}
	return uint32(mode), nil
}

func readContent(v, encoding yamlnode.Value, room int, notes *Notes) ([]byte, error) {
	text, err := v.Verbatim()
	if err != nil {
		return nil, err
	}
	content := []byte(text)
	steps, err := encoding.Text()
	if err == nil && text != "" && v.Node.Tag == "!!binary" {
		content, err = fromBase64(v, content, notes)
	}
	// The last step of encoding is named last.
	for _, step := range slices.Backward(strings.Split(strings.ToLower(steps), "+")) {
		switch {
		case err != nil || step == "" || step == "text/plain":
		case step == "b64" || step == "base64":
			content, err = fromBase64(v, content, notes)
		case step == "gz" || step == "gzip":
			content, err = gunzip(v, content, room)
		default:
			err = encoding.Errorf("%q is not an encoding: use b64, gz or gz+b64", steps)
		}
	}
	if err == nil && len(content) > room {
		err = v.Errorf("the files are larger than 16 MiB once decoded: remove what the node does not need")
	}
	return content, err
}

// fromBase64 passes over stray characters, as cloud-init does.
func fromBase64(v yamlnode.Value, encoded []byte, notes *Notes) ([]byte, error) {
	joined := bytes.TrimRight(bytes.Join(bytes.Fields(encoded), nil), "=")
	digits := notBase64.ReplaceAll(joined, nil)
	decoded, err := base64.RawStdEncoding.AppendDecode([]byte{}, digits)
	if err != nil {
		return nil, v.Errorf("this is not base64: copy it again, or remove encoding")
	}
	if len(digits) < len(joined) {
		notes.add(v.Errorf("characters that are not base64 are left out"))
	}
	return decoded, nil
}

func gunzip(v yamlnode.Value, packed []byte, room int) (content []byte, _ error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		content, err = io.ReadAll(io.LimitReader(reader, int64(room)+1))
	}
	if err != nil {
		return nil, v.Errorf("damaged gzip data (%v): copy it again", err)
	}
	return content, nil
}
