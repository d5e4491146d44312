package backup

import (
	"slices"
	"testing"
	"time"
)

const (
	day    = 24 * time.Hour
	decade = 3653 * day
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func TestUntilDue(t *testing.T) {
	one := []entry{{sequence: 1, taken: noon}}
	for name, c := range map[string]struct {
		view
		every, want time.Duration
	}{
		"a new voter settles":        {view{now: noon, voting: 20 * time.Second}, day, 40 * time.Second},
		"a short period is no wait":  {view{now: noon}, 10 * time.Second, 10 * time.Second},
		"the first":                  {view{now: noon, voting: time.Minute}, day, 0},
		"after a reboot":             {view{now: noon.Add(time.Hour), voting: time.Minute, local: one}, day, 23*time.Hour + time.Second},
		"off for a week, just back":  {view{now: noon.Add(7 * day), local: one}, day, time.Minute},
		"off for a week":             {view{now: noon.Add(7 * day), voting: time.Minute, local: one}, day, 0},
		"clock behind":               {view{now: noon.Add(-decade), voting: time.Hour, local: one, running: 20 * time.Hour}, day, 4 * time.Hour},
		"clock behind, a day run":    {view{now: noon.Add(-decade), voting: time.Hour, local: one, running: day}, day, 0},
		"clock centuries behind":     {view{voting: time.Hour, local: one}, day, day},
		"only the newest one counts": {view{now: noon, voting: day, local: []entry{{taken: noon.Add(-decade)}, {taken: noon.Add(decade)}}}, day, day},
	} {
		if got := untilDue(c.view, c.every); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestExpired(t *testing.T) {
	all := []entry{{sequence: 1}, {sequence: 2}, {sequence: 3}}
	for keep, want := range map[int]int{7: 0, 3: 0, 2: 1, 1: 2, 0: 2} {
		if got := expired(all, keep); !slices.Equal(got, all[:want]) {
			t.Errorf("keep %d: got %v", keep, got)
		}
	}
}

func TestShouldUpload(t *testing.T) {
	own := entry{sequence: 3, taken: noon, id: 1}
	other := func(offset time.Duration) []entry { return []entry{{sequence: 9, taken: noon.Add(offset), id: 2}} }
	for name, c := range map[string]struct {
		asLeader bool
		remote   []entry
		want     bool
	}{
		"empty bucket":                      {false, nil, true},
		"there already":                     {true, []entry{{sequence: 9, taken: noon, id: 1}}, false},
		"same time by a clock that resets":  {true, other(0), true},
		"bucket's newest is in the future":  {true, other(decade), true},
		"the last leader sent this round's": {false, other(-time.Minute), false},
		"the last leader sent a later one":  {false, other(time.Hour), false},
		"the last leader missed this round": {false, other(-day), true},
	} {
		if got := shouldUpload(own, c.asLeader, c.remote, day); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	for _, c := range []struct {
		failures    int
		every, want time.Duration
	}{{1, day, 5 * time.Second}, {3, day, 20 * time.Second}, {1000, day, 10 * time.Minute}, {9, time.Minute, time.Minute}} {
		if got := retryAfter(c.failures, c.every); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestFits(t *testing.T) {
	const MiB = 1 << 20
	for _, c := range []struct{ total, free, largest int64 }{{1000, 300, 44}, {10_000, 1600, 100}, {1_000_000, 5096, 1000}} {
		disk := space{total: c.total * MiB, free: c.free * MiB}
		if !disk.fits(c.largest*MiB) || disk.fits(c.largest*MiB+1) {
			t.Errorf("%+v: the reserve is %d", c, disk.reserve())
		}
	}
}

func TestCopiesLeaveRoomForTheNodesOwnVolumes(t *testing.T) {
	const MiB, GiB = 1 << 20, 1 << 30
	// The floor is what the volumes' pool never takes of such a partition.
	for _, c := range []struct{ total, floor, margin int64 }{
		{8 * GiB, 512 * MiB, 700 * MiB}, {32 * GiB, 2 * GiB, 2 * GiB}, {64 * GiB, 4 * GiB, 4 * GiB}, {1000 * GiB, 4 * GiB, 4 * GiB},
	} {
		disk := space{total: c.total, free: c.total / 2}
		if left := disk.free - disk.roomForCopies(); left < c.floor+c.margin || left > maxCopiesReserve {
			t.Errorf("of %d GiB, copies leave %d MiB", c.total/GiB, left/MiB)
		}
	}
}

func TestNames(t *testing.T) {
	// Later releases must go on reading these.
	ours := []string{"home-0000000009-20360101T000000Z-00c0ffee.backup", "home-0000000010-19700101T000100Z-0000002a.backup"}
	var got []string
	for _, e := range entries("home", []string{
		ours[1], "notes.txt", "home.backup", ours[0] + ".copy", "my-" + ours[0], "old/" + ours[0], ours[0],
		"home-2-0000000011-20260101T000000Z-00c0ffee.backup", "home-0000000012-20261301T000000Z-00c0ffee.backup",
	}) {
		got = append(got, e.name())
	}
	if !slices.Equal(got, ours) {
		t.Errorf("got %q", got)
	}
}
