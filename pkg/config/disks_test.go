package config_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestDisks(t *testing.T) {
	for text, want := range map[string]string{
		"":   "[]",
		"[]": "[]",
		// YAML would take these for numbers.
		"[{match: {serial: 000123}, use: volumes}, {match: {wwn: 0x5002538e}}]": "[{serial 000123 volumes} {wwn 0x5002538e volumes}]",
		"{match: {model: Samsung SSD 870, serial: 1e3}, use: Volumes}":          "[{serial 1e3, model Samsung SSD 870 volumes}]",
		"[{use: volumes}]":                             "match is missing",
		"[{match: {serial: ''}}]":                      "match is missing",
		"[/dev/sdb]":                                   "expected lines",
		"[{match: {path: /dev/sdb}}]":                  "use model, serial, wwn",
		"[{match: {serail: a}}]":                       "serial",
		"[{match: {serial: a}, use: swap}]":            "not a use for a disk",
		"[{match: {serial: a}}, {match: {serial: a}}]": "listed twice",
	} {
		got, err := decode(t, valid+"disks: "+text)
		if err == nil && fmt.Sprint(got.Disks) != want || err != nil && (strings.HasPrefix(want, "[") || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, %v; want %s", text, got.Disks, err, want)
		}
	}
}
