package databackup

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

func TestObjectsGetDataOfTheirTime(t *testing.T) {
	db := claimOn("db", "a")
	repositories := []located{copied(db, on("b", 0), 9*day, 5*day), copied(db, on("c", 0), 3*day, day), copied(claimOn("other", "a"), on("c", 0), 0)}
	for age, want := range map[time.Duration]string{0: "1d", 2 * day: "1d", 4 * day: "3d", 6 * day: "5d", 20 * day: "9d"} {
		if got, _ := copyFor(db, repositories, noon.Add(-age)); got.snapshot.ID != want {
			t.Errorf("objects of %s ago get %q, want %s", age, got.snapshot.ID, want)
		}
	}
}

func TestAClockThatWasWrongDoesNotDecideWhichCopyIsTheLast(t *testing.T) {
	db := claimOn("db", "a")
	for _, ages := range [][]time.Duration{{3 * day, -900 * day, day}, {3 * day, 2 * day, 900 * day}} {
		l := copied(db, on("b", 0), ages...)
		if got, _ := copyFor(db, []located{l}, noon); got.snapshot != l.latest() {
			t.Errorf("of %v it takes %s", ages, got.snapshot.ID)
		}
	}
}

// afterAFire has the old machines a and b silent, and x and y blank. Each volume's copy has 100 bytes.
func afterAFire(edit func(*ruins)) ruins {
	r := ruins{
		items: []item{claimOn("db", "a"), claimOn("log", "a"), claimOn("replica", "b")}, nodes: machines("a", "b", "x", "y"),
		has: map[string]map[string]api.VolumeState{"x": {}, "y": {}}, room: map[string]int64{"x": 1000, "y": 500}, pods: map[string][]corev1.Pod{},
	}
	r.nodes[0].LostAt, r.nodes[1].LostAt = noon, noon
	for _, it := range r.items {
		r.repositories = append(r.repositories, copied(it, place{name: filePlace}, day))
	}
	for _, name := range []string{"x", "y"} {
		var node corev1.Node
		node.Name, node.Labels, node.Status.Conditions = name, map[string]string{"name": name}, []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		r.objects = append(r.objects, node)
	}
	edit(&r)
	return r
}

func TestWhereEachVolumeIsRestored(t *testing.T) {
	type states = map[string]api.VolumeState
	back := func(has states) func(*ruins) {
		return func(r *ruins) { r.has["a"], r.nodes[0].LostAt = has, time.Time{} }
	}
	for name, test := range map[string]struct {
		edit func(*ruins)
		gone string
		want string
	}{
		"other names":     {func(*ruins) {}, "a b", "db>x log>x replica>y"},
		"fewer machines":  {func(r *ruins) { delete(r.has, "y") }, "a b", "db>x log>x replica>x"},
		"too little room": {func(r *ruins) { r.room = map[string]int64{"x": 150, "y": 150} }, "a b", "db:failed log:failed replica>x"},
		"a pod's wish": {func(r *ruins) {
			r.pods["shop/log"] = []corev1.Pod{{Spec: corev1.PodSpec{NodeSelector: map[string]string{"name": "y"}}}}
		}, "a b", "db>y log>y replica>x"},
		"another architecture": {func(r *ruins) { r.nodes[2].Arch = "arm" }, "a b", "db>y log>y replica>y"},
		"one may only be off":  {func(*ruins) {}, "b", "db:skipped log:skipped replica>x"},
		"an edge node":         {func(r *ruins) { r.nodes[0].Fitness.Role = cluster.RoleEdge }, "a b", "db:skipped log:skipped replica>x"},
		"one has its volumes":  {back(states{"db": api.VolumeInUse, "log": api.VolumeDeleted}), "a b", "replica>x"},
		"one has lost one":     {back(states{"db": api.VolumeInUse}), "a b", "log>a replica>x"},
		"its disk is dead":     {back(states{"db": api.VolumeInUse, "log": api.VolumeOffline}), "a b", "log:skipped replica>x"},
		"another has its disk": {func(r *ruins) { r.has["y"]["replica"] = api.VolumeOrphaned }, "a b", "db>x log>x replica:skipped"},
		"no copy":              {func(r *ruins) { r.repositories = r.repositories[1:] }, "a b", "db:skipped log>x replica>y"},
	} {
		var got []string
		for _, s := range afterAFire(test.edit).plan(api.DataOrder{Gone: strings.Fields(test.gone)}) {
			got = append(got, s.item.Folder+map[[2]bool]string{{}: ">" + s.To, {true, false}: ":skipped", {false, true}: ":failed"}[[2]bool{s.Skipped != "", s.Failed != ""}])
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}

// mirroredOn returns the item of a mirrored PersistentVolume whose first copy is on one node, and whose second is on another.
func mirroredOn(first, second string, edit func(*arbiter.Record)) item {
	const handle = cluster.MirrorPrefix + "db"
	record := arbiter.Record{Copies: [2]arbiter.Copy{
		{Folder: handle + "~1", Node: first, Current: true, Made: true},
		{Folder: handle + "~2", Node: second, Current: true, Made: true},
	}}
	edit(&record)
	var pv corev1.PersistentVolume
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "volumes.nodeinit.internal", VolumeHandle: handle}
	mirror.SetRecord(&pv, record)
	return itemsOf([]corev1.PersistentVolume{pv}, nil, nil, machines(first))[0]
}

func inUse(r *arbiter.Record) { r.User = r.Copies[0].Folder }

func TestAMirrorIsNotRestoredWhileItsOtherMachineMayOnlyBeOff(t *testing.T) {
	for name, test := range map[string]struct {
		item       item
		gone, want string
	}{
		"in use on the blank machine": {mirroredOn("x", "b", inUse), "", "from b: skipped"},
		"not in use":                  {mirroredOn("x", "b", func(*arbiter.Record) {}), "", "from b: skipped"},
		"the other is outdated":       {mirroredOn("x", "b", func(r *arbiter.Record) { r.Copies[1].Current = false }), "", "from b: skipped"},
		"the other is gone":           {mirroredOn("x", "b", inUse), "b", "from b: x"},
		"both are blank":              {mirroredOn("x", "y", inUse), "", "from x: x"},
		"it has no second copy":       {mirroredOn("x", "b", func(r *arbiter.Record) { r.Copies[1] = arbiter.Copy{} }), "", "from x: x"},
		"both are silent":             {mirroredOn("a", "b", inUse), "b", "from a: skipped"},
		"only the first is gone":      {mirroredOn("a", "b", inUse), "a", "from a: skipped"},
		"both are gone":               {mirroredOn("a", "b", inUse), "a b", "from a: x"},
	} {
		steps := afterAFire(func(r *ruins) {
			r.items, r.repositories = []item{test.item}, []located{copied(test.item, place{name: filePlace}, day)}
		}).plan(api.DataOrder{Gone: strings.Fields(test.gone)})
		got := "from " + steps[0].From + ": " + steps[0].To
		if steps[0].Skipped != "" {
			got += "skipped"
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestWhichCopyOneClaimGetsAndWhere(t *testing.T) {
	r := afterAFire(func(r *ruins) {
		r.items[2].Node, r.repositories = "y", append(r.repositories, copied(r.items[0], on("x", 0), 3*day))
	})
	for order, want := range map[api.FetchOrder]string{
		{Claim: "shop/db"}:            "1d on x",
		{Claim: "shop/db", ID: "3"}:   "3d on x",
		{Claim: "shop/db", Node: "y"}: "1d on y",
		{Claim: "shop/replica"}:       "1d on y",
		{Claim: "shop/db", Node: "a"}: `no node named "a" answers`,
		{Claim: "shop/db", ID: "7"}:   "no such backup",
		{Claim: "shop/d"}:             "no such backup",
	} {
		from, node, err := r.planFetch(order)
		if got := fmt.Sprint(from.snapshot.ID, " on ", node, " ", err); !strings.Contains(got, want) {
			t.Errorf("%+v: got %s, want %s", order, got, want)
		}
	}
}
