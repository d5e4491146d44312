// Package auditlog keeps who has changed what, in Kubernetes and through the management API. It is a
// file apart from the journal, so that a chatty program cannot push it out.
package auditlog

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/redact"
)

// Name is that by which `nodeinit logs` knows it.
const Name = "audit"

// longestField keeps one caller's text from pushing much else out.
const longestField = 300

// Entry is one line.
type Entry struct {
	Time time.Time
	// From is the caller's address.
	User, From, Verb, Object, Result string
}

// String begins with the time, so that the lines of several nodes can be sorted. Each field stays one word.
func (e Entry) String() string {
	line := e.Time.UTC().Format("2006-01-02T15:04:05.000Z")
	for _, field := range []string{e.User, e.From, e.Verb, e.Object, e.Result} {
		field = fmt.Sprintf("%.*s", longestField, redact.Redactor{}.Text(field))
		if quoted := strconv.Quote(field); len(quoted) > len(field)+2 || strings.Contains(field, " ") {
			field = quoted
		}
		line += " " + cmp.Or(field, "-")
	}
	return line
}
