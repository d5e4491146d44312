package seed

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

const chartsKey = "charts"

// collectCharts adds the files that the source's block names, and no others, which may be of any size.
// It leaves a block's faults and a missing file for the seed's reader to report.
func (s source) collectCharts(entries []string, show func(string) string, open func(string) (io.ReadCloser, error)) error {
	if !slices.ContainsFunc(entries, func(entry string) bool { return config.IsChartFile(plainEntry(entry)) }) {
		return nil
	}
	for _, chart := range s.charts() {
		name := chart.Chart
		i := slices.Index(entries, name)
		if i < 0 {
			i = slices.IndexFunc(entries, func(entry string) bool { return plainEntry(entry) == strings.ToLower(name) })
		}
		if i < 0 || !needsFile(chart) {
			continue
		}
		reader, err := open(entries[i])
		if err != nil {
			return fmt.Errorf("%s: %w", show(entries[i]), err)
		}
		// One more byte shows that it is too large.
		data, err := io.ReadAll(io.LimitReader(reader, config.MaxArchive+1))
		if err = errors.Join(err, reader.Close()); err != nil {
			return fmt.Errorf("%s: %w", show(entries[i]), err)
		}
		s.files[name] = file{shownAs: show(entries[i]), data: data}
	}
	return nil
}

// plainEntry undoes what FAT and ISO writers do to a name.
func plainEntry(entry string) string { return strings.ToLower(strings.TrimSuffix(entry, ";1")) }

// charts returns those of the block, without their files.
func (s source) charts() []config.Chart {
	decoded, err := decodeSource(s)
	if err != nil {
		return nil
	}
	c, _ := config.Decode(decoded.blocks...) // A block with a fault has none.
	return c.Charts
}

func needsFile(chart config.Chart) bool { return chart.IsFile() && chart.Archive == "" }

// takeArchives gives each chart its file, from the source that has the block.
func (g *gathering) takeArchives(c *combination) {
	own := c.sources[slices.IndexFunc(c.contents, func(decoded *content) bool { return len(decoded.blocks) > 0 })]
	for i, chart := range g.Config.Charts {
		if needsFile(chart) {
			g.Config.Charts[i].Archive = config.Secret(own.files[chart.Chart].data)
		}
	}
	if err := config.CheckArchives(g.Config.Charts); err != nil {
		fields, _ := config.Fields(c.blocks()...) // They have been decoded.
		g.note(chartsKey, yamlnode.ByName(fields)[chartsKey].Errorf("%v", err))
	}
}

// addCharts puts the files that a rendered block names beside it.
func (f Files) addCharts(charts []config.Chart) {
	for i, rendered := range f.sources()[0].charts() {
		if needsFile(rendered) {
			f[rendered.Chart] = []byte(charts[i].Archive)
		}
	}
}

// The path of a secret matches the first, and that of a mere reference to a Secret also the second.
var (
	secretValue = regexp.MustCompile(`(?i)(?:` + secretWords + `)s?(?:\.|$)`)
	namesSecret = regexp.MustCompile(`(?i)existing|pullSecret|secretKeyRef|secretRef|name$`)
)

// valueSecrets returns the values that are called secret. Most others are names, which a log is of no use without.
func valueSecrets(values config.Secret) (all []string) {
	EachValue(values, func(path, text string) {
		if secretValue.MatchString(path) && !namesSecret.MatchString(path) && isSecretValue(path, text) && text != "true" && text != "false" {
			all = append(all, text)
		}
		all = append(all, namedSecrets(text)...)
	})
	return all
}

// EachValue visits the texts and numbers among a chart's values. A path has the keys that lead to one, joined by dots.
func EachValue(values config.Secret, visit func(path, text string)) {
	var walk func(string, any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				if name, isVariable := value["name"].(string); isVariable && key == "value" {
					key = name
				}
				walk(path+"."+key, inner)
			}
		case []any:
			for _, item := range value {
				walk(path, item)
			}
		case string, json.Number:
			visit(path, fmt.Sprint(value))
		}
	}
	var root any
	decoder := json.NewDecoder(strings.NewReader(string(values)))
	decoder.UseNumber()
	_ = decoder.Decode(&root) // It is JSON, or empty.
	walk("", root)
}
