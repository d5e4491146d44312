package databackup

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const day = 24 * time.Hour

var noon = time.Date(2027, 1, 10, 12, 0, 0, 0, time.UTC)

func claimOn(name, node string) item {
	return item{subject: subject{Folder: name, Claim: cluster.Claim{Namespace: "shop", Name: name}, Node: node}, made: noon.Add(-30 * day)}
}

func machines(names ...string) (nodes []wire.PeerStatus) {
	for _, name := range names {
		nodes = append(nodes, wire.PeerStatus{Report: wire.Report{Name: name, Arch: "amd64"}})
	}
	return nodes
}

func on(node string, free int64) place { return place{name: node, node: node, free: free} }

// copied returns an item's repository, with a snapshot of each age.
func copied(it item, in place, ages ...time.Duration) located {
	l := located{index{subject: it.subject, Name: it.Folder}, in}
	for _, age := range ages {
		l.Snapshots = append(l.Snapshots, snapshot{ID: fmt.Sprint(int(age/day), "d"), Taken: noon.Add(-age), Bytes: 100})
	}
	return l
}

// daily has the claim db on a, with a copy from an hour ago on b.
func daily(edit func(*view)) view {
	db := claimOn("db", "a")
	v := view{
		now: noon, policy: config.Backup{Every: day, Keep: 2}, items: []item{db}, nodes: machines("a", "b", "c"), nameOf: func(s subject) string { return s.Folder },
		survey: survey{places: []place{on("a", 900), on("b", 200), on("c", 500)}, repositories: []located{copied(db, on("b", 200), time.Hour)}},
	}
	edit(&v)
	return v
}

func TestWhenAVolumeIsCopiedAndWhatIsSaidOfIt(t *testing.T) {
	silent := func(node int, since time.Duration) func(*view) {
		return func(v *view) { v.nodes[node].LostAt = noon.Add(-since) }
	}
	for name, test := range map[string]struct {
		edit     func(*view)
		due, old bool
		uncopied string
	}{
		"a fresh copy":                    {edit: func(*view) {}},
		"a day later":                     {edit: func(v *view) { v.now = noon.Add(day) }, due: true},
		"two days later":                  {edit: func(v *view) { v.now = noon.Add(2 * day) }, due: true, old: true},
		"the clock has gone back":         {edit: func(v *view) { v.now = time.Unix(0, 0) }, due: true},
		"a rotation":                      {edit: func(v *view) { v.nameOf = func(subject) string { return "another" } }, due: true},
		"a bucket is named":               {edit: func(v *view) { v.policy.S3 = &config.S3{} }, due: true},
		"the copy's machine reboots":      {edit: silent(1, time.Minute), uncopied: "no copy"},
		"the copy's machine stays off":    {edit: silent(1, time.Hour), due: true, old: true, uncopied: "no copy"},
		"the volume's machine reboots":    {edit: func(v *view) { v.now = noon.Add(day); v.nodes[0].LostAt = v.now }},
		"it was restored beside its copy": {edit: func(v *view) { v.items[0].Node = "b" }, due: true, old: true, uncopied: "no copy"},
		"a claim of a minute ago":         {edit: func(v *view) { v.repositories, v.items[0].made = nil, noon.Add(-time.Minute) }, uncopied: "no copy"},
		"an old claim under a new leader": {edit: func(v *view) { v.repositories, v.began = nil, noon.Add(-time.Minute) }, due: true, uncopied: "no copy"},
		"a claim that has opted out":      {edit: func(v *view) { v.repositories, v.items[0].excluded = nil, "opted out" }, uncopied: "opted out"},
		"no schedule":                     {edit: func(v *view) { v.repositories, v.policy.Every = nil, 0 }, uncopied: "are off"},
		"one machine":                     {edit: func(v *view) { v.repositories, v.nodes = nil, v.nodes[:1] }, due: true, uncopied: "no other machine"},
		"an image on two machines":        {edit: func(v *view) { v.items[0] = item{subject: subject{Image: "app"}, holders: []string{"a", "b"}} }},
		"an image on one":                 {edit: func(v *view) { v.items[0] = item{subject: subject{Image: "app"}, holders: []string{"a"}} }, due: true, uncopied: "no copy"},
	} {
		v := daily(test.edit)
		uncopied := v.uncopied(nil)
		if v.isDue(v.items[0]) != test.due || (v.old().Code != "") != test.old || (len(uncopied) > 0) != (test.uncopied != "") || !strings.Contains(fmt.Sprint(uncopied), test.uncopied) {
			t.Errorf("%s: due is %t; %q; %v", name, v.isDue(v.items[0]), v.old().Cause, uncopied)
		}
	}
	v := daily(func(*view) {})
	if got := v.failing(map[string]error{"db": errors.New("no route"), "deleted": errors.New("other")}).Cause; got != "cannot back up the claim shop/db: no route" {
		t.Errorf("a failure is %q", got)
	}
}

func TestACopyGoesToAnotherMachineWithRoom(t *testing.T) {
	v := daily(func(*view) {})
	if p, err := v.choosePlace(v.items[0], 100); p.node != "c" {
		t.Errorf("it goes to %q: %v", p.node, err)
	}
	if p, err := v.choosePlace(v.items[0], 600); err == nil {
		t.Errorf("what fits only beside the volume goes to %q", p.node)
	}
	v.policy.S3, v.unread = &config.S3{}, map[string]error{bucketPlace: errors.New("no route")}
	if _, err := v.choosePlace(v.items[0], 0); err == nil || !strings.Contains(err.Error(), "no route") {
		t.Errorf("with the bucket out of reach: %v", err)
	}
}

func TestAMirrorsBackupGoesToItsSecondMachineOnlyIfNoOtherHasRoom(t *testing.T) {
	v, db := daily(func(*view) {}), mirroredOn("a", "c", inUse)
	for size, want := range map[int64]string{100: "b", 300: "c"} {
		if p, err := v.choosePlace(db, size); p.node != want {
			t.Errorf("%d bytes go to %q, want %s: %v", size, p.node, want, err)
		}
	}
}

func TestNoRepositoryGoesBeforeAnotherHasTakenItsPlace(t *testing.T) {
	db := claimOn("db", "a")
	deleted := func(missed int, ago time.Duration) func(*view) {
		return func(v *view) {
			v.items, v.repositories[0].Missed, v.repositories[0].MissedAt = nil, missed, noon.Add(-ago)
		}
	}
	succeeded := func(ages ...time.Duration) func(*view) {
		return func(v *view) { v.repositories = append(v.repositories, copied(db, on("c", 500), ages...)) }
	}
	for name, test := range map[string]struct {
		edit func(*view)
		want fate
	}{
		"the only one, years old":          {func(v *view) { v.now = noon.Add(1000 * day) }, stays},
		"its volume's machine is lost":     {func(v *view) { v.nodes = v.nodes[1:] }, stays},
		"an image that no machine can run": {func(v *view) { v.items[0].idle, v.items[0].Node = true, "" }, stays},
		"a successor with no copy":         {succeeded(), stays},
		"a successor with too few":         {succeeded(time.Minute), stays},
		"a successor with enough":          {succeeded(time.Minute, 0), expires},
		"just deleted":                     {deleted(0, 1000*day), missed},
		"counted today already":            {deleted(2, time.Hour), stays},
		"deleted keep periods ago":         {deleted(2, day), expires},
		"deleted, with no schedule":        {func(v *view) { deleted(2, day)(v); v.policy.Every = 0 }, stays},
	} {
		if v := daily(test.edit); v.fateOf(v.repositories[0]) != test.want {
			t.Errorf("%s: its fate is %d, want %d", name, v.fateOf(v.repositories[0]), test.want)
		}
	}
}

func TestTheAgeOfBackupsIsThatOfTheOldest(t *testing.T) {
	for name, test := range map[string]struct {
		edit  func(*view)
		want  time.Duration
		found bool
	}{
		"one volume":               {func(*view) {}, time.Hour, true},
		"another that has no copy": {func(v *view) { v.items, v.began = append(v.items, claimOn("files", "a")), noon.Add(-day) }, day, true},
		"backups are off":          {func(v *view) { v.policy.Every = 0 }, 0, false},
		"it is left out":           {func(v *view) { v.items[0].excluded = "on purpose" }, 0, false},
	} {
		if got, found := daily(test.edit).longestUnprotected(); got != test.want || found != test.found {
			t.Errorf("%s: got %s, %t", name, got, found)
		}
	}
}
