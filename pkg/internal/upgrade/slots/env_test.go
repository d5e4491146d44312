package slots

import (
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
)

func TestTheLongestKernelArgsFitBesideATrial(t *testing.T) {
	args := KernelArgs{Good: strings.Repeat("a", config.MaxKernelArgs), Trial: "b=1 " + strings.Repeat("c", config.MaxKernelArgs-4), Stage: ArgsStaged}
	env := Env{Order: []Slot{B, A}, Tries: map[Slot]int{A: 3, B: 1}, Trial: B, TrialSeconds: 86400, Args: args, others: []string{"format=1"}}
	if sector, err := env.sector(); err != nil || parseEnv(sector).Args != args {
		t.Errorf("got %q, %v", sector, err)
	}
}
