package component

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

func TestAnOwnersAdmissionFileIsMergedWithOurs(t *testing.T) {
	file := filepath.Join(t.TempDir(), "admission.yaml")
	plane := ControlPlane{ExtraArgs: map[config.Component][]string{"kube-apiserver": {"--v=2", admissionFlag + file}}}
	if got := plane.admission(new(units.Spec)); got != admissionFlag+file {
		t.Errorf("a file that is missing is passed over: %s", got)
	}
	text := "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins: [{name: EventRateLimit, path: rates.yaml}, {name: Inline, configuration: {a: b}}]"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	spec := units.Spec{Name: APIServerUnit}
	flag := plane.admission(&spec)
	merged := spec.Files[len(spec.Files)-1]
	want := regexp.MustCompile(regexp.QuoteMeta(filepath.Dir(file)) + `/rates.yaml.*\{"a":"b"\}.*MutatingAdmissionWebhook`)
	if flag != admissionFlag+APIServerUnit.Path(merged.Name) || !want.MatchString(strings.Join(strings.Fields(string(merged.Content)), "")) {
		t.Errorf("got %s with %s", flag, merged.Content)
	}
}
