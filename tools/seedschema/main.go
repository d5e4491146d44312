// Command seedschema writes the seed's JSON Schema. The keys come from the types of
// package config and their descriptions from the manual, so it fails on a key that the manual lacks.
package main

//go:generate go run . ../../docs

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/invopop/jsonschema"

	"github.com/nodeinit/nodeinit/pkg/config"
)

const schemaFile = "seed.schema.json"

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: seedschema DOCS")
	}
	text, err := generate(os.Args[1])
	if err == nil {
		err = os.WriteFile(filepath.Join(os.Args[1], schemaFile), text, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

type schema = jsonschema.Schema

func generate(docs string) ([]byte, error) {
	reflector := jsonschema.Reflector{Anonymous: true, DoNotReference: true, RequiredFromJSONSchemaTags: true, KeyNamer: keyOf, Mapper: writtenAs}
	block := reflector.Reflect(config.Config{})
	block.Version = ""
	refine(block)
	manual, err := readManual(docs)
	if err != nil {
		return nil, err
	}
	if err := loosen(block, "", manual); err != nil {
		return nil, err
	}

	if err := addScopes(block); err != nil {
		return nil, err
	}
	wrapped := &schema{Properties: jsonschema.NewProperties(), Required: []string{"nodeinit"}}
	wrapped.Properties.Set("nodeinit", &schema{Ref: "#/$defs/block"})
	text, err := json.MarshalIndent(&schema{
		Version: jsonschema.Version, Title: "nodeinit seed", Type: "object",
		Description: "user-data, vendor-data or nodeinit.yaml. cloud-init's own keys are not checked.",
		If:          &schema{Required: []string{"nodeinit"}}, Then: wrapped, Else: &schema{Ref: "#/$defs/block"},
		Definitions: jsonschema.Definitions{"block": block},
	}, "", "  ")
	return append(text, '\n'), err
}

// addScopes fails on a field of the configuration that is not declared as a key with a scope.
func addScopes(block *schema) error {
	for name, value := range block.Properties.FromOldest() {
		key, _ := config.KeyNamed(name)
		if !slices.Contains([]config.Scope{config.Founding, config.Cluster, config.Machine}, key.Scope) {
			return fmt.Errorf("%s declares no scope in pkg/config/seedkeys.go", name)
		}
		value.Extras = map[string]any{"x-scope": key.Scope}
	}
	return nil
}

var leadingWord = regexp.MustCompile(`^[A-Z][A-Z0-9]*$|^API|^[A-Z]`)

func keyOf(field string) string { return leadingWord.ReplaceAllStringFunc(field, strings.ToLower) }

const duration = `^(\d+(\.\d+)?(ns|us|ms|s|m|h))+$`

// writtenAs gives the types that a seed spells as text.
func writtenAs(t reflect.Type) *schema {
	switch t {
	case reflect.TypeFor[netip.Addr]():
		return &schema{Type: "string", Pattern: `^(\d+(\.\d+){3}|[0-9a-fA-F.]*:[0-9a-fA-F.:]+)(/\d+)?$`}
	case reflect.TypeFor[netip.Prefix]():
		return &schema{Type: "string", Pattern: `^[0-9a-fA-F.:]+/\d+$`}
	case reflect.TypeFor[config.AddressRange]():
		return &schema{Type: "string", Pattern: `^[0-9a-fA-F.:]+(/\d+| *- *[0-9a-fA-F.:]+)?$`}
	case reflect.TypeFor[config.Part]():
		var parts schema
		for _, part := range config.Parts() {
			parts.Enum = append(parts.Enum, part)
		}
		return &parts
	case reflect.TypeFor[time.Duration]():
		return &schema{Type: "string", Pattern: duration}
	case reflect.TypeFor[config.Token]():
		return &schema{Type: "string", Pattern: `^\s*niw?1-[a-z2-7\s]+$`}
	case reflect.TypeFor[config.DiskUse]():
		return &schema{Enum: []any{config.UseVolumes}}
	case reflect.TypeFor[config.NotifyFormat]():
		return &schema{Enum: []any{config.FormatNtfy, config.FormatSlack, config.FormatDiscord, config.FormatJSON}}
	case reflect.TypeFor[config.Role]():
		return &schema{Enum: []any{config.RoleAuto, config.RoleControlPlane, config.RoleWorker, config.RoleEdge}}
	}
	return nil
}

// refine adds what the Go types cannot say.
func refine(block *schema) {
	off := &schema{Enum: []any{"off", false, 0}}
	*block.Properties.Value("controlPlanes") = schema{Enum: []any{1, 3, 5, "1", "3", "5"}}
	block.Properties.Value("labels").AdditionalProperties = &schema{AnyOf: []*schema{{Type: "string"}, {Type: "number"}, {Type: "boolean"}, {Type: "null"}}}
	taints := block.Properties.Value("taints")
	taints.Items = &schema{AnyOf: []*schema{{Type: "string"}, taints.Items}}
	block.Properties.Value("manifests").Items = &schema{AnyOf: []*schema{{Type: "string"}, {Type: "object"}}}
	block.Properties.Value("extraArgs").AdditionalProperties = &schema{AnyOf: []*schema{{Type: "object"}, {Type: "array"}, {Type: "string"}, {Type: "null"}}}
	chart := block.Properties.Value("charts").Items
	chart.Required, *chart.Properties.Value("values") = []string{"name", "chart"}, schema{AnyOf: []*schema{{Type: "string"}, {Type: "object"}}}
	block.Properties.Value("disks").Items.Required = []string{"match"}
	block.Properties.Value("oidc").Required = []string{"issuer", "clientID"}
	block.Properties.Value("ingress").Properties.Value("acme").Required = []string{"email"}
	backup := block.Properties.Value("backup")
	backup.Properties.Value("s3").Required = []string{"endpoint", "bucket", "accessKey", "secretKey"}
	*backup.Properties.Value("every") = schema{AnyOf: []*schema{{Type: "string", Pattern: duration}, off}}
	backup.Type, backup.AnyOf = "", []*schema{{Type: "object"}, off}
}

// loosen describes each key, and admits the other spellings that the reader does: an
// empty value, a number in quotes, and a list of one as its item.
func loosen(object *schema, prefix string, manual map[string]string) error {
	var errs []error
	for key, value := range object.Properties.FromOldest() {
		switch key {
		case "backup", "loadBalancer", "proxy":
			errs = append(errs, loosen(value, "", manual))
		case "s3", "oidc", "ingress", "acme", "install", "notify":
			errs = append(errs, loosen(value, key+".", manual))
		case "charts":
			errs = append(errs, loosen(value.Items, key+".", manual))
		case "registries":
			errs = append(errs, loosen(value.AdditionalProperties, "", manual))
		}
		exact := *value
		*value = schema{Description: manual[prefix+key], AnyOf: []*schema{&exact, {Type: "null"}}}
		switch exact.Type {
		case "integer":
			value.AnyOf = append(value.AnyOf, &schema{Type: "string", Pattern: `^\d+$`})
		case "array":
			value.AnyOf = append(value.AnyOf, exact.Items)
		}
		if value.Description == "" {
			errs = append(errs, fmt.Errorf("no table of the manual describes %s%s", prefix, key))
		}
	}
	return errors.Join(errs...)
}

var (
	keyTable = regexp.MustCompile(`(?m)^\| Key \|.*\n\|[-|]+\n((?:\|.*\n)+)`)
	quoted   = regexp.MustCompile("`([^`]+)`")
	link     = regexp.MustCompile(`\[([^]]+)\]\([^)]+\)`)
)

// readManual returns the last cell of each row in the tables of keys.
func readManual(docs string) (map[string]string, error) {
	meanings := map[string]string{}
	for _, page := range []string{"seed.md", "backups.md", "containers.md", "applications.md", "access.md", "ingress.md", "charts.md", "installing.md", "alerts.md"} {
		text, err := os.ReadFile(filepath.Join(docs, page))
		if err != nil {
			return nil, err
		}
		for _, table := range keyTable.FindAllStringSubmatch(string(text), -1) {
			for row := range strings.Lines(table[1]) {
				cells := strings.Split(row, "|")
				for _, key := range quoted.FindAllStringSubmatch(cells[1], -1) {
					meanings[key[1]] = link.ReplaceAllString(strings.TrimSpace(cells[len(cells)-2]), "$1")
				}
			}
		}
	}
	return meanings, nil
}
