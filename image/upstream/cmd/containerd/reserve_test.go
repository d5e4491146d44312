//go:build linux

package main

import (
	"testing"
	"time"
)

func TestTheReserveIsRationed(t *testing.T) {
	var r rationing
	for _, step := range []struct {
		what                  string
		second                int64
		availableMiB, freeMiB uint64
		want                  bool
	}{
		{"there is room", 0, 500, 900, false},
		{"a pod has filled the disk", 1, 0, 400, true},
		{"containerd writes a little", 2, 0, 399, true},
		{"a pull has used the ration up", 3, 0, 384, false},
		{"the next period", 32, 0, 384, true},
		{"etcd needs the rest", 100, 0, 128, false},
	} {
		if got := r.allows(time.Unix(step.second, 0), step.availableMiB<<20, step.freeMiB<<20); got != step.want {
			t.Errorf("%s: got %t", step.what, got)
		}
	}
}
