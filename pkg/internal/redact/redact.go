// Package redact takes secrets out of text that leaves a node or goes into its journal.
package redact

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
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
type Redactor struct{ known *strings.Replacer }

// New returns a Redactor that knows these secrets.
func New(secrets ...string) Redactor {
	// A secret may be the start of another.
	secrets = slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= minLength {
			pairs = append(pairs, secret, placeholder)
		}
	}
	return Redactor{strings.NewReplacer(pairs...)}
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
		if strings.Contains(text, "1-") {
			text = token.ReplaceAllString(text, placeholder)
		}
		if strings.Contains(text, "@") {
			text = urlLogin.ReplaceAllString(text, "://"+placeholder+"@")
		}
		if text = r.known.Replace(text); ended {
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
