package dashboard

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// answerWithin ends a question before what it lists is out of date.
	answerWithin = 5 * time.Minute
	keptJobs     = 20
	keptOutput   = 16 << 10
)

// Console is a command's way to the person at the browser.
type Console interface {
	io.Writer
	// Confirm shows a question, and waits for a yes.
	Confirm(ctx context.Context, question string) bool
}

// commandOf returns the title and the command line of a button. What the form holds can never become a flag.
func commandOf(form url.Values, backupFile string) (title string, args []string) {
	switch name := form.Get("name"); form.Get("action") {
	case "reboot":
		return "Reboot " + name, []string{"node", "reboot", "--", name}
	case "approve":
		args = []string{"node", "approve"}
		if hostname := strings.TrimSpace(form.Get("hostname")); hostname != "" {
			args = append(args, "--hostname="+hostname)
		}
		if form.Has("worker") {
			args = append(args, "--worker")
		}
		return "Approve " + name, append(args, "--", name)
	case "backup":
		return "Back up", []string{"backup", "--output=" + backupFile}
	}
	return "", nil
}

// jobState is what a page shows of a command.
type jobState struct {
	ID               int
	Title, Command   string
	Began            time.Time
	Output, Question string
	Ended            bool
	Failure          string
}

type job struct {
	stop    context.CancelFunc
	answers chan bool

	mu    sync.Mutex
	state jobState
}

func (j *job) edit(change func(*jobState)) jobState {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.state)
	return j.state
}

func (j *job) current() jobState { return j.edit(func(*jobState) {}) }

func (j *job) Write(text []byte) (int, error) {
	j.edit(func(s *jobState) {
		s.Output += string(text)
		s.Output = s.Output[max(0, len(s.Output)-keptOutput):]
	})
	return len(text), nil
}

func (j *job) Confirm(ctx context.Context, question string) (yes bool) {
	j.edit(func(s *jobState) { s.Question = question })
	defer j.edit(func(s *jobState) { s.Question = "" })
	select {
	case yes = <-j.answers:
	case <-time.After(answerWithin):
	case <-ctx.Done():
	}
	return yes
}

// jobs are the commands that buttons have started, the latest first. They go on when the browser leaves.
type jobs struct {
	running sync.WaitGroup

	mu    sync.Mutex
	all   []*job
	count int
}

func (j *jobs) list() (states []jobState) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, one := range j.all {
		states = append(states, one.current())
	}
	return states
}

// start does nothing while the same is under way, since that is a second click.
func (j *jobs) start(ctx context.Context, title string, args []string, run func(context.Context, []string, Console) error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if slices.ContainsFunc(j.all, func(other *job) bool { s := other.current(); return s.Title == title && !s.Ended }) {
		return
	}
	j.count++
	ctx, stop := context.WithCancel(ctx)
	command := strings.Replace("nodeinit "+strings.Join(args, " "), " -- ", " ", 1)
	started := &job{stop: stop, answers: make(chan bool), state: jobState{ID: j.count, Title: title, Command: command, Began: time.Now()}}
	j.all = slices.DeleteFunc(slices.Insert(j.all, 0, started), func(old *job) bool { s := old.current(); return s.Ended && s.ID <= j.count-keptJobs })
	j.running.Go(func() {
		defer stop()
		err := run(ctx, args, started)
		started.edit(func(s *jobState) {
			if s.Ended = true; err != nil {
				s.Failure = err.Error()
			}
		})
	})
}

func (j *jobs) answer(id, word string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	i := slices.IndexFunc(j.all, func(one *job) bool { return strconv.Itoa(one.current().ID) == id })
	switch {
	case i < 0:
	case word == "stop":
		j.all[i].stop()
	default:
		select {
		case j.all[i].answers <- word == "yes":
		default: // Nothing is asked, and no yes is kept for later.
		}
	}
}

func (d *Dashboard) startJob(w http.ResponseWriter, r *http.Request) {
	err := r.ParseForm()
	title, args := commandOf(r.PostForm, filepath.Join(d.BackupDir, d.Name+time.Now().Format("-2006-01-02-150405")+".backup"))
	if err != nil || args == nil {
		http.Error(w, "The dashboard has no such button.", http.StatusBadRequest)
		return
	}
	d.jobs.start(d.ctx, title, args, d.Run)
	showProgress(w)
}

func (d *Dashboard) answerJob(w http.ResponseWriter, r *http.Request) {
	d.jobs.answer(r.PostFormValue("job"), r.PostFormValue("answer"))
	showProgress(w)
}

// showProgress keeps its address relative. http.Redirect would make it absolute, without the key.
func showProgress(w http.ResponseWriter) {
	w.Header().Set("Location", "progress")
	w.WriteHeader(http.StatusSeeOther)
}
