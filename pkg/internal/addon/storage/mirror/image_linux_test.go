package mirror

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
)

func TestOnlyAFinishedCheckLetsAVolumeBeMounted(t *testing.T) {
	for script, want := range map[string]string{
		"exit 0":        "<nil>",
		"exit 1":        "<nil>",
		"exit 4":        "is damaged",
		"kill -KILL $$": "did not finish",
	} {
		_, err := program.Run(t.Context(), "sh", "-c", script)
		if got := fmt.Sprint(fsckFailure(err)); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}
