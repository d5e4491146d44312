package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
)

const (
	applicationsPeriod = 5 * time.Second
	storagePeriod      = 15 * time.Second
	recordsPeriod      = 3 * time.Second
)

type page struct {
	Path, Title string
	// Listed is false of one that the navigation leaves out.
	Listed  bool
	content func(*Dashboard, answer[sighting], *http.Request) any
}

var pages = []page{
	{"", "Overview", true, (*Dashboard).overview},
	{"machine", "Machine", false, (*Dashboard).machine},
	{"applications", "Applications", true, (*Dashboard).listApplications},
	{"storage", "Storage", true, (*Dashboard).storage},
	{"configuration", "Configuration", true, (*Dashboard).configuration},
	{"timeline", "Timeline", true, (*Dashboard).events},
	{"progress", "Progress", true, func(d *Dashboard, picture answer[sighting], _ *http.Request) any { return d.progressOf(picture.Value) }},
}

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"count": count, "size": size, "span": span, "when": when, "sentence": sentence, "runs": runsOf, "isLink": isLink, "join": strings.Join,
	"mark": func(t tone, text string) mark { return mark{t, text} },
}).ParseFS(files, "pages/*.html"))

// frame is what every page has around it.
type frame struct {
	Cluster string
	Page    page
	Pages   []page
	Picture answer[sighting]
	Verdict mark
	Content any
}

func (d *Dashboard) render(w http.ResponseWriter, r *http.Request, p page) {
	picture := d.look()
	f := frame{Cluster: d.Name, Page: p, Pages: pages, Picture: picture, Verdict: verdictOf(picture, problemsOf(picture.Value), d.lastApplications(picture.Value)), Content: p.content(d, picture, r)}
	var text bytes.Buffer
	if err := templates.ExecuteTemplate(&text, cmp.Or(p.Path, "overview")+".html", f); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(text.Bytes())))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(text.Bytes()))
}

type machinePage struct {
	machine
	Problems []problem
	Unit     string
	Units    []string
	// Answers is false while there is no log to follow, and nothing to reboot.
	Answers bool
}

func (d *Dashboard) machine(picture answer[sighting], r *http.Request) any {
	s := picture.Value
	node, known := s.node(r.FormValue("id"))
	if !known {
		return nil
	}
	m := machinePage{
		machine: d.machinesOf(s, plotWidth, node)[0], Unit: cmp.Or(r.FormValue("unit"), "nodeinit"), Answers: !s.Lost && !node.Has(codeSilent),
		Units: []string{"nodeinit", "kubelet", "containerd", "kernel"},
	}
	if node.Voter {
		m.Units = append(m.Units, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "audit")
	}
	s.Problems = slices.DeleteFunc(slices.Clone(s.Problems), func(p api.Problem) bool { return !slices.Contains(p.Nodes, node.Name) })
	m.Problems = problemsOf(s)
	return m
}

func (d *Dashboard) listApplications(picture answer[sighting], _ *http.Request) any {
	found := d.applications.get(d.ctx, applicationsPeriod, ofLeader(d, picture.Value.Status, Client.Applications))
	page := struct {
		answer[[]api.Application]
		Own, System []api.Application
	}{answer: found}
	for _, a := range found.Value {
		if a.Namespace != "kube-system" {
			page.Own = append(page.Own, a)
		} else if a.Wanted > 0 { // The rest is for kinds of node that the cluster does not have.
			page.System = append(page.System, a)
		}
	}
	return page
}

// backedUp is all scheduled backups of one thing.
type backedUp struct {
	What   string
	Count  int
	Latest time.Time
	Bytes  int64
	Places []string
}

func summarize(backups api.Backups) (all []backedUp) {
	add := func(what, place string, taken time.Time, bytes int64) {
		i := slices.IndexFunc(all, func(b backedUp) bool { return b.What == what })
		if i < 0 {
			i, all = len(all), append(all, backedUp{What: what})
		}
		b := &all[i]
		if b.Count++; taken.After(b.Latest) {
			b.Latest, b.Bytes = taken, bytes
		}
		b.Places = slices.Compact(slices.Sorted(slices.Values(append(b.Places, place))))
	}
	for _, b := range backups.Objects {
		add("Kubernetes' objects", b.Place, b.Taken, b.Bytes)
	}
	for _, b := range backups.Copies {
		add(cmp.Or(b.Claim, b.Image), b.Place, b.Taken, b.Bytes)
	}
	return all
}

func (d *Dashboard) storage(picture answer[sighting], _ *http.Request) any {
	status := picture.Value.Status
	page := struct {
		Volumes   answer[Volumes]
		Backups   answer[api.Backups]
		Summary   []backedUp
		BackupDir string
	}{BackupDir: d.BackupDir}
	var asking sync.WaitGroup
	asking.Go(func() {
		page.Volumes = d.volumes.get(d.ctx, storagePeriod, func(ctx context.Context, _ Volumes) (Volumes, error) { return d.Cluster.Volumes(ctx, status) })
	})
	page.Backups = d.backups.get(d.ctx, storagePeriod, func(ctx context.Context, _ api.Backups) (api.Backups, error) { return d.Cluster.Backups(ctx, status) })
	asking.Wait()
	page.Summary = summarize(page.Backups.Value)
	return page
}

func (d *Dashboard) configuration(picture answer[sighting], _ *http.Request) any {
	revisions := d.revisions.get(d.ctx, recordsPeriod, ofLeader(d, picture.Value.Status, Client.ConfigHistory))
	revisions.Value = reversed(revisions.Value)
	return struct {
		Revisions answer[[]api.Revision]
		Settings  answer[string]
	}{revisions, d.settings.get(d.ctx, recordsPeriod, ofLeader(d, picture.Value.Status, showSettings))}
}

func (d *Dashboard) events(picture answer[sighting], _ *http.Request) any {
	events := d.timeline.get(d.ctx, recordsPeriod, ofLeader(d, picture.Value.Status, Client.Timeline))
	events.Value = reversed(events.Value)
	return events
}
