//go:build faults && linux

package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// Each change has its number in a label and in a file, and every third in a flag that restarts kube-proxy.
const (
	changedBlock = "replaceAfter: %s\nlabels: {change: c%d}\nextraArgs: {kube-proxy: [kube-api-burst=%d]}"
	changedFile  = "write_files: [{path: /etc/change, content: c%d}]"
)

// keepApplying changes the configuration again and again among the faults. Any one command may fail,
// and even every one: a restart passes only after a calm that the faults seldom leave.
func (s *soak) keepApplying() (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var applying sync.WaitGroup
	applying.Go(func() {
		passed, number := 0, 0
		for ; ctx.Err() == nil; number++ {
			s.c.WriteSeed("changed", fmt.Sprintf(changedBlock, replaceAfter, number, 20+number/3), fmt.Sprintf(changedFile, number))
			var output strings.Builder
			status, err := s.c.Lab.Exec(ctx, lab.Client, lab.Command{Args: []string{"nodeinit", "apply", "--seed", "changed", "--yes", "--overwrite"}, Stderr: &output})
			if status == 0 && err == nil {
				passed++
			}
			lines := strings.Split(strings.TrimSpace(output.String()), "\n")
			s.logf("change %d: %s", number, lines[len(lines)-1])
			select {
			case <-ctx.Done():
			case <-time.After(5 * time.Second):
			}
		}
		s.t.Logf("%d of %d commands saw their change through", passed, number)
	})
	return sync.OnceFunc(func() {
		cancel()
		applying.Wait()
	})
}

func (s *soak) expectOneRevision() {
	s.c.WaitCurrent()
	var shown struct {
		Seed struct {
			Nodeinit struct{ Labels map[string]string }
		}
	}
	must(s.t, json.Unmarshal([]byte(s.c.Nodeinit("config", "show", "--json")), &shown))
	want := shown.Seed.Nodeinit.Labels["change"]
	if want == "" && s.faults >= len(kinds) {
		s.t.Errorf("no change got through:\n%s", s.c.Nodeinit("config", "history"))
	}
	for _, name := range s.nodes {
		s.c.WaitKubectl(want, "get", "node", name, "-o", "jsonpath={.metadata.labels.change}")
		labtest.Equal(s.t, "the file on "+name, s.c.Exec(name, "sh", "-c", "cat /etc/change || true"), want)
		if number, err := strconv.Atoi(strings.TrimPrefix(want, "c")); err == nil {
			s.c.WaitExec(name, fmt.Sprintf("grep -z kube-api-burst=%d$ /proc/$(systemctl show -P MainPID kube-proxy)/cmdline", 20+number/3))
		}
	}
}
