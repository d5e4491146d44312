// Package dashboard serves the pages of `nodeinit ui`. It asks the cluster only for what a browser is looking at.
//
// Pages are rendered here, whole. The script fetches the current one again and again, and changes only what differs.
package dashboard

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/nodeinit/nodeinit/pkg/api"
)

//go:embed pages assets
var files embed.FS

// Cluster is what the pages ask. A host is the address of a node.
type Cluster interface {
	// Look also asks the nodes that were known before.
	Look(ctx context.Context, known []api.Node) (Picture, error)
	Volumes(ctx context.Context, status api.Status) (Volumes, error)
	Backups(ctx context.Context, status api.Status) (api.Backups, error)
	// Client changes when the seed gets a new token.
	Client() Client
}

// Client is the part of api.Client that the pages use.
type Client interface {
	Vitals(ctx context.Context, host string) (api.Vitals, error)
	Logs(ctx context.Context, host string, want api.LogSelection, to io.Writer) error
	Applications(ctx context.Context, host string) ([]api.Application, error)
	Timeline(ctx context.Context, host string) ([]api.Event, error)
	ConfigHistory(ctx context.Context, host string) ([]api.Revision, error)
	ShowConfig(ctx context.Context, host, machine string) (api.ShownConfig, error)
}

// Picture is all that can be heard of the cluster, and what `doctor` makes of that.
type Picture struct {
	api.Survey
	Problems []api.Problem
}

// Volumes are those of the nodes that answer. Unread says which are left out.
type Volumes struct {
	All    []api.Volume
	Unread []string
}

// Options are what a dashboard is made of.
type Options struct {
	Name    string
	Cluster Cluster
	// Run runs one of the operator's commands.
	Run func(ctx context.Context, args []string, console Console) error
	// BackupDir takes the files of the button for backups.
	BackupDir string
}

// Dashboard is an http.Handler.
type Dashboard struct {
	Options
	ctx   context.Context
	guard *guard
	jobs  jobs

	picture      source[sighting]
	applications source[[]api.Application]
	volumes      source[Volumes]
	backups      source[api.Backups]
	timeline     source[[]api.Event]
	revisions    source[[]api.Revision]
	settings     source[string]
	vitals       vitals
}

// New returns a dashboard, whose questions and commands end with ctx.
func New(ctx context.Context, options Options) *Dashboard {
	d := &Dashboard{Options: options, ctx: ctx}
	assets, _ := fs.Sub(files, "assets") // The name is valid.
	mux := http.NewServeMux()
	for _, p := range pages {
		mux.HandleFunc("GET /"+cmp.Or(p.Path, "{$}"), func(w http.ResponseWriter, r *http.Request) { d.render(w, r, p) })
	}
	mux.Handle("GET /assets/{name}", http.StripPrefix("/assets/", http.FileServerFS(assets)))
	mux.HandleFunc("GET /logs", d.serveLogs)
	mux.HandleFunc("POST /run", d.startJob)
	mux.HandleFunc("POST /answer", d.answerJob)
	d.guard = newGuard(mux)
	return d
}

// Paths returns the path that has the key, and one that leads there only once.
// The second is for starting a browser, whose arguments other users of the machine can read.
func (d *Dashboard) Paths() (lasting, once string) { return d.guard.paths() }

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) { d.guard.ServeHTTP(w, r) }

// Wait returns once the commands have ended, which they do with the dashboard's context.
func (d *Dashboard) Wait() { d.jobs.running.Wait() }

func (d *Dashboard) serveLogs(w http.ResponseWriter, r *http.Request) {
	node, known := d.look().Value.node(r.FormValue("id"))
	if !known {
		http.Error(w, "No such machine is known.", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	want := api.LogSelection{Unit: r.FormValue("unit"), Lines: 200, Follow: true}
	if err := d.Cluster.Client().Logs(r.Context(), node.Address, want, flusher{w}); err != nil {
		_, _ = fmt.Fprintf(w, "\n%v\n", err) // The browser may have left.
	}
}

type flusher struct{ to http.ResponseWriter }

func (f flusher) Write(text []byte) (int, error) {
	n, err := f.to.Write(text)
	return n, cmp.Or(err, http.NewResponseController(f.to).Flush())
}
