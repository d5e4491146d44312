// Package redact takes secrets out of text that leaves a node or goes into its journal.
package redact

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	placeholder = "[redacted]"
	// A shorter secret cannot be told from ordinary text, and blanking it would spell it out.
	minLength = 4
)

var (
	token    = regexp.MustCompile(`(?i)niw?1-[a-z2-7]{20,}`)
	urlLogin = regexp.MustCompile(`://[^/\s@]+@`)
	// The text of a key, on one line or with its line ends escaped.
	privateKey = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)`)
)

// Redactor removes any token, private keys, the logins in URLs, and the secrets that it was given.
// The zero value was given none.
type Redactor struct {
	known *atomic.Pointer[strings.Replacer]
}

// New returns a Redactor that knows these secrets.
func New(secrets ...string) Redactor {
	r := Redactor{new(atomic.Pointer[strings.Replacer])}
	r.Replace(secrets...)
	return r
}

// Replace gives a Redactor from New, and all its copies, other secrets.
func (r Redactor) Replace(secrets ...string) {
	var all []string
	for _, secret := range secrets {
		if len(secret) >= minLength {
			all = append(all, spellings(secret)...)
		}
	}
	// A secret may be the start of another.
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	var pairs []string
	for _, secret := range slices.Compact(all) {
		pairs = append(pairs, secret, placeholder)
	}
	r.known.Store(strings.NewReplacer(pairs...))
}

// spellings returns a secret as programs print it: quoted up to twice, in JSON, in a URL, or a line at a time.
func spellings(secret string) []string {
	inside := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	quoted := inside(strconv.Quote(secret))
	inJSON, _ := json.Marshal(secret) // A string cannot fail.
	all := []string{secret, quoted, inside(strconv.Quote(quoted)), inside(string(inJSON)), url.QueryEscape(secret)}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= 2*minLength {
			all = append(all, line)
		}
	}
	return all
}

// Text redacts text of any number of lines.
func (r Redactor) Text(text string) string {
	var out strings.Builder
	_ = r.copy(&out, bufio.NewReaderSize(strings.NewReader(text), len(text))) // Neither end can fail.
	return out.String()
}

// Copy redacts line by line, and writes each line as soon as it has it.
func (r Redactor) Copy(to io.Writer, from io.Reader) error { return r.copy(to, bufio.NewReader(from)) }

func (r Redactor) copy(to io.Writer, lines *bufio.Reader) error {
	// A key that was cut short must not swallow the rest of a log. One of 8192 bits has 100 lines.
	const maxKeyLines = 110
	for keyLines := 0; ; {
		line, readErr := lines.ReadString('\n')
		text, ended := strings.CutSuffix(line, "\n")
		switch mentionsKey := strings.Contains(text, "PRIVATE KEY-----"); {
		case mentionsKey && strings.LastIndex(text, "-----BEGIN") > strings.LastIndex(text, "-----END"):
			text, keyLines = privateKey.ReplaceAllString(text, placeholder), maxKeyLines
		case mentionsKey && keyLines > 0:
			text, keyLines = placeholder, 0
		case mentionsKey:
			text = privateKey.ReplaceAllString(text, placeholder)
		case keyLines > 0:
			text, keyLines = placeholder, keyLines-1
		}
		// A secret with an @ in it would otherwise be cut in two.
		if r.known != nil {
			text = r.known.Load().Replace(text)
		}
		if strings.Contains(text, "1-") {
			text = token.ReplaceAllString(text, placeholder)
		}
		if strings.Contains(text, "@") {
			text = urlLogin.ReplaceAllString(text, "://"+placeholder+"@")
		}
		if ended {
			text += "\n"
		}
		if _, err := io.WriteString(to, text); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}
