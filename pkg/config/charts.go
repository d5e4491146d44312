package config

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

const (
	// MaxArchive is the size of the largest packed chart. Helm keeps a release in a Secret, which holds no more.
	MaxArchive = 1 << 20
	// maxArchives is for all together, since each revision of the configuration holds them.
	maxArchives    = 4 << 20
	maxReleaseName = 53
	ociScheme      = "oci://"
)

// Chart is a Helm release that the cluster installs and upgrades.
type Chart struct {
	Name, Namespace string
	// Chart is a name in Repository, an oci:// reference, or the name of a file beside the seed.
	Chart, Repository string
	// Version is exact, or empty for the one that is installed, and at first the newest.
	Version string
	// Values is a JSON object, or empty.
	Values Secret
	// Archive is the content of the file. Package seed fills it in, unless the block has it.
	Archive Secret
	// Adopt allows upgrading a release that somebody else has installed.
	Adopt bool
}

// Release returns namespace/name, which no two charts share.
func (c Chart) Release() string { return c.Namespace + "/" + c.Name }

// IsFile reports whether the chart travels with the seed.
func (c Chart) IsFile() bool { return c.Repository == "" && IsChartFile(c.Chart) }

// Host returns the key under registries that holds for the chart's server. A file has none.
func (c Chart) Host() string {
	for _, address := range []string{c.Repository, c.Chart} {
		if u, err := url.Parse(address); err == nil && u.Host != "" {
			return canonicalRegistry(u.Host)
		}
	}
	return ""
}

// None of these can start like a flag, or lead out of a folder.
var (
	chartFile    = regexp.MustCompile(`^\w[\w.+-]{0,59}\.tgz$`)
	chartName    = regexp.MustCompile(`^\w[\w.-]*$`)
	chartVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?$`)
)

// IsChartFile reports whether a chart can name a file so.
func IsChartFile(name string) bool { return chartFile.MatchString(name) }

// CheckArchives says what is wrong with the first file that cannot be used.
func CheckArchives(charts []Chart) error {
	total := 0
	for _, c := range charts {
		switch total += len(c.Archive); {
		case !c.IsFile():
		case c.Archive == "":
			return fmt.Errorf("%s is not beside the seed, or is empty: put it into the folder of user-data", c.Chart)
		case len(c.Archive) > MaxArchive:
			return fmt.Errorf("%s is larger than 1 MiB: serve it from a repository or a registry", c.Chart)
		case !strings.HasPrefix(string(c.Archive), "\x1f\x8b"):
			return fmt.Errorf("%s is not a packed chart: make it with `helm package` or `helm pull`", c.Chart)
		case total > maxArchives:
			return errors.New("the charts' files are larger than 4 MiB together: serve some from a repository or a registry")
		}
	}
	return nil
}

func (c *Config) decodeCharts(v yamlnode.Value) error {
	for _, item := range v.List() {
		chart, err := decodeChart(item)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(c.Charts, func(other Chart) bool { return other.Release() == chart.Release() }) {
			return item.Errorf("the release %s is here twice: give one another name or namespace", chart.Release())
		}
		c.Charts = append(c.Charts, chart)
	}
	return nil
}

func decodeChart(v yamlnode.Value) (Chart, error) {
	c := Chart{Namespace: "default"}
	err := decodeKeys(v, map[string]func(yamlnode.Value) error{
		"name":       func(v yamlnode.Value) (err error) { c.Name, err = dnsLabel(v, maxReleaseName); return err },
		"namespace":  func(v yamlnode.Value) (err error) { c.Namespace, err = dnsLabel(v, 63); return err },
		"chart":      c.decodeChart,
		"repository": c.decodeRepository,
		"version":    c.decodeVersion,
		"values":     c.decodeValues,
		"archive":    c.decodeArchive,
		"adopt":      func(v yamlnode.Value) (err error) { c.Adopt, err = boolean(v); return err },
	})
	switch inRegistry := strings.HasPrefix(c.Chart, ociScheme); {
	case err != nil:
		return c, err
	case c.Name == "" || c.Chart == "":
		return c, v.Errorf("name or chart is missing: write for example {name: shop, chart: oci://ghcr.io/owner/shop}")
	case c.Repository != "" && (inRegistry || IsChartFile(c.Chart)):
		return c, v.Errorf("with a repository, chart is a name in its index: write that, or remove repository")
	case c.Repository == "" && !inRegistry && !c.IsFile():
		return c, v.Errorf("repository is missing: add the URL of the one that has %s, or pack a folder with `helm package`", c.Chart)
	case c.IsFile() && c.Version != "":
		return c, v.Errorf("a file has only one version: remove version")
	case !c.IsFile() && c.Archive != "":
		return c, v.Errorf("archive stands in for a file: remove it, or name a .tgz file under chart")
	}
	return c, nil
}

func dnsLabel(v yamlnode.Value, longest int) (string, error) {
	text, err := v.PublicText()
	if err == nil && (len(text) > longest || len(validation.IsDNS1123Label(text)) > 0) {
		return "", v.Errorf("%q is not a DNS label: use up to %d lower-case letters, digits and inner hyphens", text, longest)
	}
	return text, err
}

// decodeChart repeats nothing that it refuses, since a URL may hold a password.
func (c *Chart) decodeChart(v yamlnode.Value) error {
	text, err := v.PublicText()
	if err != nil {
		return err
	}
	rest, inRegistry := strings.CutPrefix(text, ociScheme)
	if !inRegistry {
		c.Chart = strings.TrimPrefix(text, "./")
		if !IsChartFile(c.Chart) && (!chartName.MatchString(c.Chart) || strings.HasSuffix(c.Chart, ".tgz")) {
			return v.Errorf("write a chart's name in its repository, oci://HOST/PATH, or the name of a .tgz file beside the seed, with no folder and up to 64 characters")
		}
		return nil
	}
	parsed, _ := reference.Parse(rest) // What it refuses is not named.
	named, isNamed := parsed.(reference.Named)
	if !isNamed || reference.Domain(named) == "" {
		return v.Errorf("this is not a chart in a registry: write one in lower case, such as oci://ghcr.io/owner/shop, and put a login under registries")
	}
	if _, tagged := named.(reference.Tagged); tagged {
		return v.Errorf("this has a tag: put that under version")
	}
	host, err := hostAndPort(v, &url.URL{Host: reference.Domain(named)})
	c.Chart = ociScheme + host + strings.TrimPrefix(rest, reference.Domain(named))
	return err
}

func (c *Chart) decodeRepository(v yamlnode.Value) error {
	if text, _ := v.Text(); strings.HasPrefix(text, ociScheme) { // serverURL reports an error.
		return v.Errorf("a registry goes under chart, with the chart's name at its end: write `chart: oci://HOST/PATH/NAME`")
	}
	origin, path, err := serverURL(v, "registries, below the repository's host")
	if c.Repository = origin + path; err == nil && strings.ContainsAny(path, "?#") {
		return v.Errorf("the URL has a query or a fragment: write only the folder that holds index.yaml")
	}
	return err
}

func (c *Chart) decodeVersion(v yamlnode.Value) (err error) {
	if c.Version, err = v.PublicText(); err == nil && !chartVersion.MatchString(c.Version) {
		return v.Errorf("%q is not an exact version: write one such as 1.2.3, or none to install the newest and keep that", c.Version)
	}
	return err
}

// decodeValues reads keys, or the text of a file of values, as Helm would. No error repeats a value.
func (c *Chart) decodeValues(v yamlnode.Value) error {
	refusal := v.Errorf("these are not a chart's values: write keys, or the text of one values.yaml after `values: |`")
	text, err := manifest(v)
	if err != nil {
		return refusal
	}
	// What is stored is JSON, which may have characters that YAML refuses.
	if !v.IsMapping() && !json.Valid([]byte(text)) {
		documents, err := new(yamlnode.Parser).Parse("", text)
		if err != nil || len(documents) > 1 {
			return refusal
		}
		if len(documents) == 0 {
			return nil
		}
		if !documents[0].IsMapping() {
			return refusal
		}
		text, _ = manifest(documents[0]) // A mapping that fails gives no JSON.
	}
	var values map[string]any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&values) != nil {
		return refusal
	}
	if len(values) > 0 {
		sorted, _ := json.Marshal(values) // It came from JSON.
		c.Values = Secret(sorted)
	}
	return nil
}

func (c *Chart) decodeArchive(v yamlnode.Value) error {
	text, err := v.Text()
	if err != nil {
		return err
	}
	content, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		return v.Errorf("this is not base64: write what `base64 CHART.tgz` prints")
	}
	c.Archive = Secret(content)
	return nil
}

func encodeCharts(c Config) any {
	var all []object
	for _, chart := range c.Charts {
		all = append(all, given(object{
			"name": chart.Name, "namespace": chart.Namespace, "chart": chart.Chart, "repository": chart.Repository, "version": chart.Version,
			"values": string(chart.Values), "archive": base64.StdEncoding.EncodeToString([]byte(chart.Archive)), "adopt": chart.Adopt,
		}))
	}
	return all
}
