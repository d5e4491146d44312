package dashboard

import (
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func TestWhatNodesAndPodsSayStaysText(t *testing.T) {
	c := newFake(markup, 2)
	c.picture.Nodes[0].Conditions = []api.Condition{{Code: markup, Cause: markup, Remedy: "`" + markup + "`"}}
	c.picture.Nodes[1].Order = &api.Order{Action: markup, Stage: markup, Waiting: markup}
	c.picture.Newcomers = []api.Newcomer{{Name: markup, MAC: markup, Note: markup, State: api.NewcomerWaiting}}
	c.picture.Uncopied = []api.Uncopied{{What: markup, Why: markup}}
	c.picture.Upgrade = &api.Upgrade{To: markup, State: api.UpgradeHalted, Reason: markup, Nodes: []api.NodeUpgrade{{Name: markup, Step: markup}}}
	d := New(t.Context(), Options{Name: "home", Cluster: c})
	query := "?id=" + url.QueryEscape(markup+"0") + "&unit=" + url.QueryEscape(markup)
	for _, p := range pages {
		page := get(d, p.Path+query)
		expect(t, page, "&lt;img src=x")
		expect(t, page, "</html>")
		if strings.Contains(page, "<img src=x") || strings.Contains(page, `href="javascript`) {
			t.Errorf("%s has markup of theirs:\n%s", p.Title, page)
		}
	}
}

func TestNothingOldPassesForAllRight(t *testing.T) {
	const allRight = "Everything is all right"
	synctest.Test(t, func(t *testing.T) {
		c := newFake("n", 3)
		d := New(t.Context(), Options{Cluster: c})
		expect(t, get(d, ""), allRight)
		time.Sleep(time.Hour)
		if c.edit(func() { c.hangs = true }); c.looks != 1 {
			t.Errorf("with no browser it has looked %d times", c.looks)
		}
		page := get(d, "")
		if expect(t, page, "No contact with the cluster"); strings.Contains(page, allRight) {
			t.Error("an hour later it is still all right")
		}
		c.edit(func() { c.hangs, c.picture = false, Picture{} })
		time.Sleep(askTimeout + time.Minute)
		get(d, "")
		synctest.Wait()
		page = get(d, "")
		expect(t, page, "Contact with the cluster is lost")
		expect(t, page, "<b>n2</b>")
	})
}

func TestAFailedSwitchIsOneCard(t *testing.T) {
	c := newFake("n", 200)
	for i := range 150 {
		c.picture.Nodes[50+i].Conditions = []api.Condition{{Code: codeSilent, Cause: "the node does not answer"}}
	}
	page := get(New(t.Context(), Options{Cluster: c}), "")
	if expect(t, page, "1 problem needs you"); strings.Index(page, `id="machine n199"`) > strings.Index(page, `id="machine n0"`) {
		t.Error("the silent ones are not first")
	}
}

func TestAPlotKeepsItsPeakAndItsBounds(t *testing.T) {
	samples := []api.Sample{{Age: 30, CPU: -1}, {Age: 29, CPU: 0.5}, {Age: 15, CPU: 7}, {Age: 14}, {CPU: 0.25}}
	cpu := func(s api.Sample) float64 { return s.CPU }
	if got := pathOf(samples, cpu, 3); got != "M-9 59 -9 25 0 25 150 1 300 37 309 37 309 59Z" {
		t.Errorf("got %s", got)
	}
	if got := pathOf(samples[4:], cpu, 3); got != "M-9 59 -9 37 0 37 309 37 309 59Z" {
		t.Errorf("one sample gives %s", got)
	}
}
