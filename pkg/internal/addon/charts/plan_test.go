package charts

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/config"
)

// records reads revisions such as "2 failed B 2": the number, the status and the two labels.
func records(text string) (all []metav1.PartialObjectMetadata) {
	for one := range strings.SplitSeq(text, ",") {
		words := append(strings.Fields(one), "", "", "", "")
		labels := map[string]string{"version": words[0], "status": words[1], entryLabel: words[2], revisionLabel: words[3]}
		all = append(all, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
	}
	return all
}

func (p plan) String() string {
	if p.number == 0 {
		return "nothing"
	}
	text := fmt.Sprint("make ", p.number)
	if p.installed != nil {
		text += fmt.Sprint(" after ", p.installed.number)
	}
	if p.abandon != nil {
		text += fmt.Sprint(", abandon ", p.abandon.number)
	}
	for _, r := range p.forget {
		text += fmt.Sprint(", forget ", r.number)
	}
	return text
}

func TestChoosePlan(t *testing.T) {
	for _, test := range []struct{ name, history, entry, want string }{
		{"is new", "", "A", "make 1"},
		{"is current", "1 deployed A 1", "A", "nothing"},
		{"is edited", "9 superseded A 9, 10 deployed B 10", "C", "make 11 after 10"},
		{"is edited back", "1 superseded A 1, 2 deployed B 2", "A", "make 3 after 2"},
		{"failed to upgrade", "1 deployed A 1, 2 failed B 2", "B", "make 3 after 1"},
		{"is edited back after half an upgrade", "1 deployed A 1, 2 failed B 2", "A", "make 3 after 1"},
		{"lost power in an upgrade", "1 deployed A 1, 2 pending-upgrade B 2", "B", "make 3 after 1, abandon 2"},
		{"lost power at its very end", "1 superseded A 1, 2 pending-upgrade B 2", "A", "make 3 after 1, abandon 2"},
		{"lost power in its install", "1 pending-install A 1", "A", "make 1, forget 1"},
		{"failed to install", "1 failed A 1", "B", "make 1, forget 1"},
		{"was mended by hand", "1 superseded A 1, 2 failed B 2, 3 deployed B 2", "B", "nothing"},
		{"was upgraded by hand until the seed's revision was pruned", "12 deployed A 1", "A", "nothing"},
		{"was rolled back by hand", "1 superseded A 1, 2 superseded B 2, 3 deployed A 1", "B", "nothing"},
		{"is edited after that", "1 superseded A 1, 2 superseded B 2, 3 deployed A 1", "C", "make 4 after 3"},
		{"is being upgraded by hand", "1 deployed A 1, 2 pending-upgrade A 1", "A", "nothing"},
		{"is edited meanwhile", "1 deployed A 1, 2 pending-upgrade A 1", "B", "somebody's helm command has left it pending-upgrade"},
		{"is being uninstalled", "1 uninstalling A 1", "A", "somebody's helm command has left it uninstalling"},
		{"was uninstalled with its history kept", "1 superseded A 1, 2 uninstalled B 2", "B", "make 3"},
		{"was installed by hand", "1 deployed", "A", "a release of that name is there"},
		{"was installed by hand after that", "1 superseded A 1, 2 deployed", "A", "a release of that name is there"},
		{"is adopted", "1 deployed", "A adopt", "make 2 after 1"},
		{"is adopted, and never worked", "1 failed, 2 failed A 2", "A adopt", "make 3"},
		{"is adopted too soon", "1 pending-install", "A adopt", "somebody's helm command"},
		{"has been adopted", "1 superseded, 2 deployed A 2", "A", "nothing"},
	} {
		entry, adopt := strings.CutSuffix(test.entry, " adopt")
		p, err := choosePlan(historyOf(records(test.history)), entry, adopt)
		if err == nil && p.String() != test.want || err != nil && (p.number != 0 || !strings.HasPrefix(err.Error(), test.want)) {
			t.Errorf("a release that %s gets %v, %v; want %s", test.name, p, err, test.want)
		}
	}
}

func TestChooseVersion(t *testing.T) {
	const repository = "https://example.net"
	for _, test := range []struct {
		chart config.Chart
		want  string
	}{
		{config.Chart{Chart: "shop", Repository: repository}, "1.0.0"},
		{config.Chart{Chart: "oci://example.net/owner/shop"}, "1.0.0"},
		{config.Chart{Chart: "shop", Repository: repository, Version: "0.9.0"}, "0.9.0"},
		{config.Chart{Chart: "workshop", Repository: repository}, "the newest"},
		{config.Chart{Chart: "oci://example.net/shop@sha256:00"}, "the newest"},
	} {
		if got := cmp.Or(chooseVersion(test.chart, chartID{"shop", "1.0.0"}), "the newest"); got != test.want {
			t.Errorf("%+v gets %s", test.chart, got)
		}
	}
}

// Another digest would have every cluster upgrade all its releases.
func TestTheDigestIsStableAndCoversTheEntry(t *testing.T) {
	first := config.Chart{Chart: "a", Repository: "b", Version: "c", Values: "d", Archive: "e"}
	seen := map[string]bool{digestOf(first, "salt"): true}
	if !seen["20c64780783bdeeda4fa9278"] {
		t.Errorf("the digest is %v", seen)
	}
	if first.Adopt = true; !seen[digestOf(first, "salt")] || seen[digestOf(first, "pepper")] {
		t.Error("adopt counts, or the salt does not")
	}
	for i, other := range []config.Chart{{}, {Chart: "a"}, {Repository: "a"}, {Version: "a"}, {Values: "a"}, {Archive: "a"}} {
		if seen[digestOf(other, "salt")] = true; len(seen) != i+2 {
			t.Fatalf("%+v has the digest of another", other)
		}
	}
}
