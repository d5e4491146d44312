package host

import (
	"os"
	"path/filepath"
	"strings"
)

// root is the folder that stands for "/".
type root string

const system root = "/"

func (r root) path(name string) string { return filepath.Join(string(r), name) }

// read returns a kernel file's text, and nothing if this machine lacks the file.
func (r root) read(name string) string {
	content, _ := os.ReadFile(r.path(name))
	return strings.Trim(string(content), " \t\n\x00")
}

// field returns the first word after "key:" in a file such as /proc/meminfo.
func (r root) field(name, key string) string { return r.after(name, key+":") }

// after returns the second word of the line that begins with a word.
func (r root) after(name, word string) string {
	for line := range strings.Lines(r.read(name)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == word {
			return words[1]
		}
	}
	return ""
}
