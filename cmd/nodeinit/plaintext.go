package main

import (
	"fmt"
	"io"
	"sync"
	"unicode"
	"unicode/utf8"
)

// plainText is the output of every command. Much of that comes from nodes, pods and registries,
// so what would steer a terminal is written as an escape, which inside JSON keeps its meaning.
type plainText struct {
	to io.Writer

	mu sync.Mutex
	// partial is the start of a character that the next write completes.
	partial []byte
}

func steersTerminal(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func (p *plainText) Write(given []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var text []byte
	for p.partial = append(p.partial, given...); utf8.FullRune(p.partial); {
		r, size := utf8.DecodeRune(p.partial)
		if p.partial = p.partial[size:]; steersTerminal(r) && r != '\n' && r != '\t' {
			text = fmt.Appendf(text, `\u%04x`, r)
		} else {
			text = utf8.AppendRune(text, r)
		}
	}
	if _, err := p.to.Write(text); err != nil {
		return 0, err
	}
	return len(given), nil
}
