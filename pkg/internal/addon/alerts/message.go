package alerts

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

type status string

const (
	statusFiring   status = "firing"
	statusResolved status = "resolved"
	statusTest     status = "test"

	maxConsequences = 4
)

// message is also what a plain webhook gets, so its names stay.
type message struct {
	// ID is the same for a problem's beginning and its end.
	ID     string `json:"id"`
	Status status `json:"status"`
	Code   string `json:"code"`
	// Nodes are the first few, and MoreNodes counts the rest.
	Nodes        []string  `json:"nodes,omitempty"`
	MoreNodes    int       `json:"moreNodes,omitempty"`
	Cause        string    `json:"cause"`
	Remedy       string    `json:"remedy,omitempty"`
	Consequences []string  `json:"consequences,omitempty"`
	Since        time.Time `json:"since"`
	Ended        time.Time `json:"ended,omitzero"`
	// Remaining counts the nodes of the first message that still have the problem.
	Remaining int `json:"remaining,omitempty"`
	// Dropped counts the earlier messages that were given up while the receiver was down.
	Dropped int `json:"dropped,omitempty"`
}

func firing(p api.Problem, since time.Time) message {
	id := sha256.Sum256(fmt.Append(nil, p.Key, since.UnixNano()))
	return message{ID: hex.EncodeToString(id[:8]), Status: statusFiring, Code: short(p.Code, maxCode), Cause: short(p.Cause, maxText), Remedy: short(p.Remedy, maxText), Since: since}
}

// with adds a problem's nodes and consequences.
func (m message) with(p api.Problem) message {
	for _, name := range p.Nodes {
		if len(m.Nodes) < maxNodes {
			m.Nodes = append(slices.Clip(m.Nodes), name)
		} else {
			m.MoreNodes++
		}
	}
	for _, consequence := range p.Consequences {
		if len(m.Consequences) < maxConsequences {
			m.Consequences = append(slices.Clip(m.Consequences), short(consequence.Cause, maxText/2))
		}
	}
	return m
}

// short makes one line of at most so many bytes out of what a node has said.
func short(text string, limit int) string { return clip(health.Printable(text), limit) }

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
}

func (m message) subject() string {
	if len(m.Nodes) == 0 {
		return m.Code
	}
	subject := m.Code + " on " + strings.Join(m.Nodes, ", ")
	if m.MoreNodes > 0 {
		subject += fmt.Sprintf(" and %d more", m.MoreNodes)
	}
	return subject
}

func (m message) title(cluster string) string {
	if m.Status == statusResolved {
		return clip(cluster+": resolved: "+m.subject(), 200)
	}
	return clip(cluster+": "+m.subject(), 200)
}

// text has the times, since a message may arrive long after them.
func (m message) text() string {
	const layout = "2 Jan 15:04 MST"
	var lines []string
	switch m.Status {
	case statusResolved:
		lines = []string{"This is over: " + m.Cause + ".", "It lasted from " + m.Since.Local().Format(layout) + " to " + m.Ended.Local().Format(layout) + "."}
	case statusFiring, statusTest:
		lines = []string{"Since " + m.Since.Local().Format(layout) + ": " + m.Cause + ".", m.Remedy}
		for _, consequence := range m.Consequences {
			lines = append(lines, "Also: "+consequence+".")
		}
	}
	if m.Remaining > 0 {
		lines = append(lines, fmt.Sprintf("It goes on for %d more.", m.Remaining))
	}
	if m.Dropped > 0 {
		lines = append(lines, fmt.Sprintf("Before this one, %d more were given up while the receiver did not answer.", m.Dropped))
	}
	return strings.Join(lines, "\n")
}
