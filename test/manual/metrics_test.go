package manual

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func repositoryFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// captured returns the first group of each match, of which there must be some.
func captured(t *testing.T, pattern, text string) map[string]bool {
	t.Helper()
	found := map[string]bool{}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found[match[1]] = true
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

func declaredMetrics(t *testing.T) map[string]bool {
	t.Helper()
	var sources strings.Builder
	err := fs.WalkDir(os.DirFS("../.."), "pkg", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			sources.WriteString(repositoryFile(t, name))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return captured(t, `NewGauge\("(\w+)"`, sources.String())
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	manual := repositoryFile(t, "docs/commands.md")
	for name := range declaredMetrics(t) {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/commands.md lacks the metric %s", name)
		}
	}
}

// Prometheus takes a wrong name without a word, and the rule then never fires.
func TestTheAlertingRulesNameOnlyWhatExists(t *testing.T) {
	rules, metrics := repositoryFile(t, "prometheus/rules.yaml"), declaredMetrics(t)
	for name := range captured(t, `\bnodeinit_(\w+)`, rules) {
		if !metrics[name] {
			t.Errorf("there is no metric %s", name)
		}
	}
	codes := captured(t, `Code = "(\w+)"`, repositoryFile(t, "pkg/internal/base/health/codes.go"))
	for choice := range captured(t, `\bcode[=!]~?=?"([^"]*)"`, rules) {
		for code := range strings.SplitSeq(choice, "|") {
			if !codes[code] {
				t.Errorf("there is no condition %s", code)
			}
		}
	}
	manual := repositoryFile(t, "docs/monitoring.md")
	for alert := range captured(t, `alert: (\w+)`, rules) {
		if !strings.Contains(manual, "`"+alert+"`") {
			t.Errorf("docs/monitoring.md lacks the alert %s", alert)
		}
	}
}
