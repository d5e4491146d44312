package manifests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

func TestDefinitionsComeFirstAndABadTextCostsOnlyItself(t *testing.T) {
	objects, err := read([]string{
		"---\n# nothing\n---\n{apiVersion: a.example/v1, kind: Widget, metadata: {name: w, namespace: shop}}\n---\n",
		"kind: Secret\nstringData: {password: hunter2}\n---\n[\n---\n{apiVersion: v1, kind: Service, metadata: {name: s}}",
		"{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Pod, metadata: {name: p}}, {apiVersion: v1, kind: Namespace, metadata: {name: shop}}]}",
		"{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.a.example}}",
	}, "salt")
	if got := fmt.Sprint(objects); got != "[Namespace shop CustomResourceDefinition widgets.a.example Widget shop/w Service s Pod p]" {
		t.Errorf("the objects are %s", got)
	}
	if err == nil || err.Error() != "item 2: its document 1 lacks apiVersion, kind or metadata.name" {
		t.Errorf("the failure is %v", err)
	}
}

func TestNoErrorRepeatsAValue(t *testing.T) {
	for _, text := range []string{"a: [hunter2", "a: *hunter2", "hunter2", "- hunter2", "a: !!int hunter2", "{apiVersion: v1, kind: hunter2}"} {
		if _, err := read([]string{text}, "salt"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestADigestGoesByContent(t *testing.T) {
	objects, _ := read([]string{
		"{apiVersion: v1, kind: Pod, metadata: {name: p}}", "kind: Pod # the same\napiVersion: v1\nmetadata:\n  name: p", "{apiVersion: v1, kind: Pod, metadata: {name: q}}",
	}, "salt")
	if objects[0].digest != objects[1].digest || objects[0].digest == objects[2].digest {
		t.Errorf("the digests are %s, %s and %s", objects[0].digest, objects[1].digest, objects[2].digest)
	}
}

func TestAnEditOfSeveralSeedsIsAppliedOnce(t *testing.T) {
	objects, _ := read([]string{"{apiVersion: v1, kind: Secret, metadata: {name: s}, type: a}", "{apiVersion: v1, kind: Secret, metadata: {name: s}, type: b}"}, "salt")
	first, second := objects[0], objects[1]
	applied := map[string]string{first.digest: "s", second.digest: "s", second.latestKey(): second.digest}
	if second.due(applied, true) {
		t.Error("the edit is applied again when the next machine boots with it")
	}
	if first.due(applied, false) {
		t.Error("an old seed undoes the edit")
	}
	if !first.due(applied, true) {
		t.Error("an edit back to the first state is passed over")
	}
}

func TestOnlyWhatTheSeedMadeAndLastAppliedIsDropped(t *testing.T) {
	const form = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}\n---\n"
	objects, _ := read([]string{fmt.Sprintf(strings.Repeat(form, 4), "gone", "found", "newer", "kept")}, "salt")
	applied := map[string]string{}
	var before []given
	for _, o := range objects {
		before, applied[o.latestKey()] = append(before, given{kube.RefOf(o.Unstructured), o.digest}), o.digest
	}
	applied[foundKey(before[1].Ref)], applied[objects[2].latestKey()] = "there", "another's"
	now, _ := read([]string{fmt.Sprintf(form, "kept, namespace: default")}, "salt")
	if got := fmt.Sprint(dropped(before, now, applied)); got != "[ConfigMap gone]" {
		t.Errorf("got %s", got)
	}
}
