package seed

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
)

const (
	secretWords = `pass(?:word|wd|phrase)|secret|token|credential|(?:api|access|private|secret)[-_]?key`
	// minValue and minPart keep a short word from being blanked all over a log, unless it is called a password.
	minValue, minPart = 6, 8
	// maxSearched is more than a file of passwords has.
	maxSearched = 64 << 10
)

var (
	namedSecret = regexp.MustCompile(`(?i)(?:` + secretWords + `)s?["']?[ \t]*[:=][ \t]*["']?([^\s"',;&]{6,})`)
	// plainValue is a switch, a number with any unit, a log level or a path, which a log is of no use without.
	plainValue = regexp.MustCompile(`^(?i:true|false|trace|debug|info|warn|warning|error|json|text|\d[\d.:-]*(?:[kmgt]i?|ms|[smh%])?|/(?:etc|opt|run|usr|var)/[\w./-]*)$`)
	secretFlag = regexp.MustCompile(`(?i)(?:` + secretWords + `)$`)
)

// Secrets returns what the seed holds that must not show in a condition or a log.
func (s *Seed) Secrets() []string {
	c := s.Config
	_, body, _ := strings.Cut(string(c.Token), "-")
	all := slices.Concat([]string{body}, s.Host.Network.Passwords(), c.Proxy.Passwords(), c.Notify.Secrets(), flagSecrets(c))
	if s3 := c.Backup.S3; s3 != nil {
		all = append(all, string(s3.AccessKey), string(s3.SecretKey))
	}
	for _, registry := range c.Registries {
		if password := string(registry.Password); password != "" {
			all = append(all, password, base64.StdEncoding.EncodeToString([]byte(registry.Username+":"+password)))
		}
	}
	for _, file := range s.Host.Files {
		all = append(all, fileSecrets(file)...)
	}
	for _, text := range c.Manifests {
		all = append(all, manifestSecrets(text)...)
	}
	for _, chart := range c.Charts {
		all = append(all, valueSecrets(chart.Values)...)
	}
	return all
}

// flagSecrets takes nearly each value for one, since nothing says which flags are secret. A program
// that cannot use a list may repeat only one item of it, so the items count too.
func flagSecrets(c config.Config) (all []string) {
	for _, component := range slices.Sorted(maps.Keys(c.ExtraArgs)) {
		for _, flag := range c.ExtraArgs[component] {
			name, value, _ := strings.Cut(flag, "=")
			if IsSecretFlag(name, value) {
				all = slices.Concat(all, []string{value}, namedSecrets(value), partsOf(value))
			}
		}
	}
	return all
}

// IsSecretFlag is false only of a value that is plainly none.
func IsSecretFlag(name, value string) bool {
	switch named := secretFlag.MatchString(name); {
	case value == "" || name == "--link":
		return false
	case strings.Trim(value, "0123456789") == "":
		return named || len(value) >= minPart
	default:
		return !plainValue.MatchString(value) && (named || len(value) >= minValue)
	}
}

// partsOf returns the items of a list, each without its name.
func partsOf(text string) (parts []string) {
	for _, item := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",;& \t\n", r) }) {
		if _, value, _ := strings.Cut(item, "="); strings.Trim(value, "=") != "" {
			item = value
		}
		if len(item) >= minPart && !plainValue.MatchString(item) {
			parts = append(parts, item)
		}
	}
	return parts
}

func namedSecrets(text string) (all []string) {
	for _, match := range namedSecret.FindAllStringSubmatch(text[:min(len(text), maxSearched)], -1) {
		all = append(all, match[1])
	}
	return all
}

// fileSecrets takes a file that not everybody may read for a secret line by line.
func fileSecrets(file hostconf.File) []string {
	text := string(file.Content[:min(len(file.Content), maxSearched)])
	all := namedSecrets(text)
	if file.Mode&0o004 != 0 {
		return all
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		// The first field of a file of tokens is the token.
		first, _, _ := strings.Cut(line, ",")
		if len(first) >= minPart && !strings.HasSuffix(line, ":") {
			all = append(all, line, first)
		}
	}
	return all
}

// manifestSecrets returns the values of Secrets, which the API server may repeat as it refuses one.
func manifestSecrets(text string) []string {
	all := namedSecrets(text)
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return all
		}
		var object struct {
			Kind       string            `yaml:"kind"`
			Data       map[string]string `yaml:"data"`
			StringData map[string]string `yaml:"stringData"`
		}
		if _ = document.Decode(&object); object.Kind != "Secret" { // What fits is filled in despite an error.
			continue
		}
		values := maps.Clone(object.StringData)
		for key, encoded := range object.Data {
			all = append(all, encoded)
			if decoded, err := base64.StdEncoding.DecodeString(encoded); err == nil && isSecretValue(key, string(decoded)) {
				all = append(all, string(decoded))
			}
		}
		maps.DeleteFunc(values, func(key, value string) bool { return !isSecretValue(key, value) })
		all = slices.AppendSeq(all, maps.Values(values))
	}
}

// isSecretValue leaves out the switches and short names that a Secret may hold beside its secrets.
func isSecretValue(key, value string) bool {
	return secretFlag.MatchString(key) || len(value) > minPart && !plainValue.MatchString(value)
}
