// Package units runs the node's components as systemd units. The unit files are
// static; this package writes what they read, and starts and stops them.
package units

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
)

// RunDir holds a folder for each unit. It is a tmpfs, so keys never reach the
// disk and every boot starts from what the cluster says now.
const RunDir = "/run/nodeinit"

// argsFile is the EnvironmentFile of every unit, and sets ARGS.
const argsFile = "args.env"

// Name is a service's name without ".service".
type Name string

// Path returns where one of the unit's files is written.
func (n Name) Path(file string) string { return path.Join(RunDir, string(n), file) }

func (n Name) service() string { return string(n) + ".service" }

// Spec is how a unit should run.
type Spec struct {
	Name  Name
	Args  []string
	Files []File
	// LastArgs come after the seed's extraArgs, which they have taken into account.
	LastArgs []string
	// LiveArgs are those whose change needs no restart.
	LiveArgs []string

	inputs []byte
}

// File is one file in a unit's folder.
type File struct {
	Name    string
	Content []byte
	// Live marks a file whose change needs no restart.
	Live bool
}

// Add adds a file and returns its path.
func (s *Spec) Add(name string, content []byte) string {
	s.Files = append(s.Files, File{Name: name, Content: content})
	return s.Name.Path(name)
}

// AddLive adds a file that the program reads again by itself, and returns its path.
func (s *Spec) AddLive(name string, content []byte) string {
	s.Files = append(s.Files, File{Name: name, Content: content, Live: true})
	return s.Name.Path(name)
}

// Digest changes when the unit must be restarted.
func (s Spec) Digest() []byte {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q\n", s.Args)
	sum.Write(s.inputs)
	for _, file := range s.Files {
		if !file.Live {
			_, _ = fmt.Fprintf(sum, "%q %d\n%s", file.Name, len(file.Content), file.Content)
		}
	}
	return fmt.Appendf(nil, "%x", sum.Sum(nil))
}

// environment quotes twice, so that each argument stays one piece of text:
// systemd unquotes once as it reads the file, and again as it splits $ARGS.
func environment(args []string) []byte {
	word := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	value := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", `$`, `\$`)
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = `"` + word.Replace(arg) + `"`
	}
	return []byte(`ARGS="` + value.Replace(strings.Join(quoted, " ")) + "\"\n")
}
