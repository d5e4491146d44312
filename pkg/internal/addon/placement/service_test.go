package placement

import (
	"fmt"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
)

func TestLookUpsAreBounded(t *testing.T) {
	f := newFixture(t)
	for i := range 10 * maxLookUps {
		f.catalog.ask(question{name: fmt.Sprintf("%s/slow/app:%d", f.server.Host, i)})
	}
	f.catalog.mu.Lock()
	defer f.catalog.mu.Unlock()
	if got := f.catalog.answers.Len(); got != maxLookUpsPerRegistry {
		t.Errorf("%d look-ups were started at one registry", got)
	}
}

func TestTheRegistrationRenders(t *testing.T) {
	var objects managed.Objects
	must(t, addObjects(&objects, component.AddonsConfig{}))
	if hooks, _ := objects.Wanted[0].Object["webhooks"].([]any); len(hooks) != 4 {
		t.Errorf("got %v", objects.Wanted[0])
	}
}
