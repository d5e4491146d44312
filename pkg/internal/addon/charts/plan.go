package charts

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/config"
)

// Helm copies both labels to the revisions that people make by an upgrade or a rollback.
const (
	// entryLabel has the digest of the seed's entry.
	entryLabel = "nodeinit.internal/entry"
	// revisionLabel has the number of the revision that it was first given to.
	revisionLabel = "nodeinit.internal/revision"
)

// revision is one of a release.
type revision struct {
	record metav1.ObjectMeta
	number int
	status string
	// entry and madeAs are the labels. They are zero in a release that the seed has had no hand in.
	entry  string
	madeAs int
}

func (r revision) ours() bool      { return r.madeAs == r.number }
func (r revision) pending() bool   { return strings.HasPrefix(r.status, "pending-") }
func (r revision) succeeded() bool { return r.status == "deployed" || r.status == "superseded" }

// historyOf has the newest first.
func historyOf(records []metav1.PartialObjectMetadata) (history []revision) {
	for _, r := range records {
		madeAs, _ := strconv.Atoi(r.Labels[revisionLabel])
		if number, err := strconv.Atoi(r.Labels["version"]); err == nil && number > 0 {
			history = append(history, revision{r.ObjectMeta, number, r.Labels["status"], r.Labels[entryLabel], madeAs})
		}
	}
	slices.SortFunc(history, func(a, b revision) int { return cmp.Compare(b.number, a.number) })
	return history
}

// digestOf is stored, and so never changes. The salt keeps it from giving a value away.
func digestOf(c config.Chart, salt string) string {
	mac := hmac.New(sha256.New, []byte(salt))
	for _, part := range []string{c.Chart, c.Repository, c.Version, string(c.Values), string(c.Archive)} {
		_, _ = fmt.Fprintf(mac, "%d:%s", len(part), part) // A hash cannot fail.
	}
	return fmt.Sprintf("%.12x", mac.Sum(nil))
}

// plan is what brings a release up to its entry. The zero plan does nothing.
type plan struct {
	// number is that of the revision to make.
	number int
	// forget are the records of a first install that never succeeded. Without them Helm installs again, with the
	// hooks of an install, and takes over the objects that are there.
	forget []revision
	// abandon is an upgrade that was cut short, and locks the release until it is marked as failed.
	abandon *revision
	// installed is the last revision that succeeded.
	installed *revision
}

var errNotOurs = errors.New("a release of that name is there, and the seed did not install it; add `adopt: true` to upgrade it to the seed's chart and values")

// choosePlan takes a history with the newest first. It is not asked while Helm works on the release here.
func choosePlan(history []revision, entry string, adopt bool) (plan, error) {
	if len(history) == 0 {
		return plan{number: 1}, nil
	}
	last := history[0]
	next := plan{number: last.number + 1}
	if last.status == "uninstalled" {
		return next, nil
	}
	// What people have made of the seed's last revision stands until the entry changes.
	newest := slices.MaxFunc(history, func(a, b revision) int { return cmp.Compare(a.madeAs, b.madeAs) }).madeAs
	switch {
	case last.madeAs == 0 && !adopt:
		return plan{}, errNotOurs
	case slices.ContainsFunc(history, func(r revision) bool { return r.madeAs == newest && r.entry == entry && r.succeeded() }):
		return plan{}, nil
	case last.status == "uninstalling" || last.pending() && !last.ours():
		return plan{}, fmt.Errorf("somebody's helm command has left it %s; let that finish, or end it with `helm rollback` or `helm uninstall`", last.status)
	case !slices.ContainsFunc(history, func(r revision) bool { return !r.ours() || r.status != "failed" && !r.pending() }):
		return plan{number: 1, forget: history}, nil
	case last.pending():
		next.abandon = &last
	}
	if i := slices.IndexFunc(history, revision.succeeded); i >= 0 {
		next.installed = &history[i]
	}
	return next, nil
}

// chooseVersion keeps an entry without one at the version that is installed, unless it now names another chart.
func chooseVersion(c config.Chart, installed chartID) string {
	if c.Version == "" && !c.IsFile() && (c.Chart == installed.Name || strings.HasSuffix(c.Chart, "/"+installed.Name)) {
		return installed.Version
	}
	return c.Version
}
