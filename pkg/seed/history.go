package seed

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// History is what a seed's folder keeps of the tokens that its cluster has had before.
type History struct {
	// Former has the oldest first.
	Former []string
	// Pending says that the cluster may still run on the last of them.
	Pending Pending
}

// Pending is the kind of a rotation that is not known to be over. The empty one is none.
type Pending string

// The kinds, as the file has them after the token.
const (
	PendingRotation Pending = "being-replaced"
	PendingTheft    Pending = "stolen"
)

// Format keeps the tokens out of logs.
func (History) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, "[former tokens]") }

// Beside returns the path of a file that goes with the seed at a path.
func Beside(seedPath, name string) string {
	if info, err := os.Stat(seedPath); err == nil && !info.IsDir() {
		return filepath.Join(filepath.Dir(seedPath), name)
	}
	return filepath.Join(seedPath, name)
}

// HistoryPath has the cluster's name in it, since a folder can hold the seed files of several.
func HistoryPath(seedPath, cluster string) string { return Beside(seedPath, cluster+".former-tokens") }

// ReadHistory returns the zero History for a seed that was never rotated, and for a worker seed.
func ReadHistory(seedPath string, c config.Config) (History, error) {
	path := HistoryPath(seedPath, c.Cluster)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || !c.Token.IsFull() {
		return History{}, nil
	}
	var h History
	if err == nil {
		h, err = parseHistory(data, string(c.Token))
	}
	if err != nil {
		return h, fmt.Errorf("%s: %w", path, err)
	}
	return h, nil
}

func parseHistory(data []byte, current string) (h History, _ error) {
	decoded, err := decodeText(data)
	if err != nil {
		return h, err
	}
	text, err := plainText(decoded)
	if err != nil {
		return h, err
	}
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(strings.ToLower(line))
		if len(words) == 0 {
			continue
		}
		token, pending := words[0], Pending(strings.Join(words[1:], " "))
		if !config.Token(token).IsFull() || !slices.Contains([]Pending{"", PendingRotation, PendingTheft}, pending) {
			return History{}, fmt.Errorf("line %d is not a full token: copy it again, or take the line out", i+1)
		}
		// The seed has it still if a rotation was cut short before it could write that.
		if h.Pending = ""; token != current {
			h.Former, h.Pending = append(slices.DeleteFunc(h.Former, func(t string) bool { return t == token }), token), pending
		}
	}
	return h, nil
}

// Text returns the file.
func (h History) Text() []byte {
	lines := append([]string{"# The tokens that this cluster has had before. They open its old backups: keep this file with the seed, and as private."}, h.Former...)
	return []byte(strings.TrimSpace(strings.Join(lines, "\n")+" "+string(h.Pending)) + "\n")
}

// Retokened returns, by their paths, the files of a seed on disk with another token of the same kind. Every other byte stays.
func Retokened(path string, token config.Token) (map[string][]byte, error) {
	on, err := readPath(path)
	before, parseErr := Read(path)
	if err = cmp.Or(err, parseErr); err != nil {
		return nil, err
	}
	changed, files := map[string][]byte{}, Files{}
	for name, f := range on.files {
		if files[name] = replaceToken(f.data, string(before.Config.Token), string(token)); !bytes.Equal(files[name], f.data) {
			if onDisk, err := os.ReadFile(f.shownAs); err != nil || !bytes.Equal(onDisk, f.data) {
				return nil, fmt.Errorf("%s is an image, and the new token needs a place to be written: give the folder that the seed was made from", path)
			}
			changed[f.shownAs] = files[name]
		}
	}
	if after, err := Parse(files); err != nil || after.Config.Token != token {
		return nil, fmt.Errorf("the token in %s is packed or encoded, so it cannot be replaced there: unpack that file, or use a copy from `nodeinit seed build`", path)
	}
	return changed, nil
}

// replaceToken goes letter by letter, so that a token which is wrapped over lines, or in UTF-16, stays so.
func replaceToken(data []byte, old, fresh string) []byte {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
	spelt := regexp.MustCompile("(?i)" + strings.Join(strings.Split(old, ""), "[^"+letters+"]*"))
	return spelt.ReplaceAllFunc(data, func(found []byte) []byte {
		replaced, rest := slices.Clone(found), fresh
		for i, letter := range replaced {
			if strings.ContainsRune(letters, rune(letter)) && rest != "" {
				replaced[i], rest = rest[0], rest[1:]
			}
		}
		return replaced
	})
}

// NewToken returns a full token that no cluster has.
func NewToken() config.Token { return config.Token(pki.NewToken()) }
