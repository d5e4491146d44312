package filling

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
)

const gib = 1 << 30

func TestWhatIsNearlyFull(t *testing.T) {
	for name, c := range map[string]struct {
		used, size int64
		was, want  bool
	}{
		"89%":                      {89, 100, false, false},
		"90%":                      {90, 100, false, true},
		"back at 86%":              {86, 100, true, true},
		"back at 84%":              {84, 100, true, false},
		"past its size":            {120, 100, false, true},
		"no limit":                 {0, 0, false, false},
		"a large disk at 95%":      {3800 * gib, 4000 * gib, false, false},
		"a large disk with 90 GiB": {3910 * gib, 4000 * gib, false, true},
	} {
		if got := nearlyFull(addon.Usage{Used: c.used, Size: c.size}, c.was); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhichGrowthIsATrend(t *testing.T) {
	// Each gives the GiB on a disk of 100 after so many hours. The warning changes at the hours in want.
	for name, c := range map[string]struct {
		used func(hours float64) float64
		want []int
	}{
		"at rest":            {func(float64) float64 { return 70 }, nil},
		"slow":               {func(h float64) float64 { return 20 + h/2 }, nil},
		"one large restore":  {func(h float64) float64 { return 10 + 40*min(max(h-4, 0), 1.5) }, nil},
		"up and down":        {func(h float64) float64 { return 40 + 20*(h-float64(int(h/2)*2)) }, nil},
		"steady":             {func(h float64) float64 { return 10 + 4*h }, []int{4}},
		"steady, then ended": {func(h float64) float64 { return 10 + 4*min(h, 6) }, []int{4, 8}},
		"steady with a rest": {func(h float64) float64 { return 10 + 4*(h-min(max(h-5, 0), 1)) }, []int{4}},
	} {
		var d disk
		var changes []int
		for elapsed := time.Duration(0); elapsed < 12*time.Hour; elapsed += time.Minute {
			before := d.trouble()
			d = d.after(time.Unix(0, 0).Add(elapsed), addon.Usage{Used: int64(c.used(elapsed.Hours()) * gib), Size: 100 * gib}, addon.Usage{})
			if d.trouble() != before {
				changes = append(changes, int(elapsed.Hours()))
			}
		}
		if !slices.Equal(changes, c.want) {
			t.Errorf("%s: the cause changes in the hours %v, want %v", name, changes, c.want)
		}
	}
}

func TestManyClaimsAreCounted(t *testing.T) {
	got := claimsCondition(strings.Fields("a/1 a/2 a/3 a/4 a/5 a/6 a/7"))
	if got.Cause != "the claims a/1, a/2, a/3, a/4, a/5 and 2 more are nearly full" || !strings.Contains(got.Remedy, "-n a 1") {
		t.Errorf("got %+v", got)
	}
}
