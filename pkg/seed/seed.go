// Package seed finds and reads cloud-init NoCloud seeds. It uses no network.
package seed

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
)

// ErrNotFound means that there is no seed at all, as opposed to a broken one.
// Sound cloud-init files with no nodeinit block are no seed.
var ErrNotFound = errors.New("no seed found")

// Files holds the raw files of one seed by name, such as "user-data". Where a
// node combined several sources, the names of the second start with "2/", and so on.
// It survives a round trip through JSON, and holds the token: store it privately.
type Files map[string][]byte

// Format keeps the token out of logs.
func (f Files) Format(state fmt.State, _ rune) {
	_, _ = fmt.Fprint(state, slices.Sorted(maps.Keys(f)))
}

// Seed is what a node takes from its files.
type Seed struct {
	Config config.Config
	// Hostname is a valid lower-case node name, or empty.
	Hostname string
	// SSHAuthorizedKeys holds every key, from the top level, user, users and meta-data.
	SSHAuthorizedKeys []string
	// Host is the rest of what is set up on the machine. Its type is not part of the API.
	Host hostconf.Settings `json:"-"`
	// Ignored lists the top-level cloud-init keys not acted on, and parts such as scripts. It is sorted.
	Ignored []string
	// Warnings say what is passed over within the keys that are acted on.
	Warnings []string
	// Mistakes do not make a seed unreadable, or a release that acts on one more key would lock nodes out.
	Mistakes []Mistake
	// Source says where the files came from. Parse leaves it empty.
	Source string
	// Files gives this seed again when passed to Parse. It is left out of a
	// Seed's JSON, which may end up in a log.
	Files Files `json:"-"`

	// unused has a digest of the value of each of Ignored, and each of Warnings without its place.
	unused map[string]string
}

// IdleEdits names what is new or changed since an earlier seed, and is not acted on.
func (s *Seed) IdleEdits(before *Seed) (edits []string) {
	for _, name := range slices.Sorted(maps.Keys(s.unused)) {
		if old, present := before.unused[name]; !present || old != s.unused[name] {
			edits = append(edits, name)
		}
	}
	return edits
}

// Parse decodes the files of one seed.
func Parse(files Files) (*Seed, error) {
	all, err := combine(files)
	if err != nil {
		return nil, err
	}
	return all.seed()
}

// sources undoes filesKey.
func (f Files) sources() (sources []source) {
	for {
		next := source{files: map[string]file{}}
		for key, data := range f {
			if name := path.Base(key); key == filesKey(len(sources), name) && (slices.Contains(fileNames, name) || config.IsChartFile(name)) {
				next.files[name] = file{shownAs: key, data: data}
			}
		}
		if len(next.files) == 0 {
			return sources
		}
		sources = append(sources, next)
	}
}

func combine(files Files) (*combination, error) {
	var all combination
	for _, s := range files.sources() {
		if err := all.add(s); err != nil {
			return nil, err
		}
	}
	return &all, nil
}

func filesKey(sourceIndex int, name string) string {
	if sourceIndex == 0 {
		return name
	}
	return path.Join(strconv.Itoa(sourceIndex+1), name)
}

// combination gathers sources, the most important first.
type combination struct {
	sources  []source
	contents []*content
}

func (c *combination) add(s source) error {
	if len(s.files) == 0 {
		return nil
	}
	decoded, err := decodeSource(s)
	if err != nil {
		return err
	}
	c.sources, c.contents = append(c.sources, s), append(c.contents, decoded)
	return nil
}

// blocks returns the nodeinit blocks of the first source that has any.
func (c *combination) blocks() []config.Block {
	for _, decoded := range c.contents {
		if len(decoded.blocks) > 0 {
			return decoded.blocks
		}
	}
	return nil
}

func (c *combination) seed() (*Seed, error) {
	if c.blocks() == nil {
		return nil, c.explainMissingBlock()
	}
	cfg, err := config.Decode(c.blocks()...)
	if err != nil {
		return nil, err
	}
	seed := gathering{Seed: &Seed{Config: cfg, Files: Files{}, unused: map[string]string{}}, settled: map[string]bool{}}
	var places []string
	for i, s := range c.sources {
		for name, f := range s.files {
			seed.Files[filesKey(i, name)] = f.data
		}
		if s.place != "" {
			places = append(places, s.place)
		}
		if err := seed.take(c.contents[i]); err != nil {
			return nil, err
		}
	}
	seed.Source = strings.Join(places, " and ")
	seed.takeArchives(c)
	seed.finish()
	return seed.Seed, nil
}

func (c *combination) explainMissingBlock() error {
	var read []string
	for i, s := range c.sources {
		if c.contents[i].misspeltBlock != nil {
			return c.contents[i].misspeltBlock
		}
		for _, name := range fileNames {
			if f, present := s.files[name]; present && name != metaData && name != networkConfig {
				read = append(read, f.shownAs)
			}
		}
	}
	if len(read) == 0 {
		return fmt.Errorf("%w: there is no user-data, vendor-data or nodeinit.yaml; make a seed with `nodeinit init`", ErrNotFound)
	}
	return fmt.Errorf("%w: there is no `nodeinit:` block in %s; add the one from `nodeinit init`, there or as nodeinit.yaml", ErrNotFound, strings.Join(read, " or "))
}

func withoutRepeats(items []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}
