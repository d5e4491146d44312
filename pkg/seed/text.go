package seed

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// codeFence comes along when a seed is copied from Markdown. No YAML line starts like it.
	codeFence = regexp.MustCompile("(?m)^```[\\w-]* *$")
	// lineStart is the part of a line where spaces are syntax: indentation, dashes and a key.
	lineStart = regexp.MustCompile(`(?m)^[- \x{a0}]*([\w./-]+:[ \x{a0}]+)?`)
)

// plainText turns a file as an editor saved it into UTF-8 with Unix line ends.
func plainText(data []byte) (string, error) {
	if wide := wideEncoding(data); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return "", err
		}
	}
	text := strings.TrimLeft(repairUTF8(data), "\ufeff")
	text = strings.TrimRight(text, "\x00\x1a")
	switch {
	case strings.HasPrefix(text, `{\rtf`):
		return "", errors.New("this is rich text (RTF): save it as plain text; in TextEdit, choose Format, Make Plain Text")
	case strings.Contains(text, "\x00"):
		return "", errors.New("this is not text, nor an ISO or FAT image: save a seed as plain text, and unpack or convert an image to raw")
	}
	// Files joined end to end keep their byte-order marks.
	text = strings.ReplaceAll(lineEnds.Replace(text), "\n\ufeff", "\n")
	if strings.Contains(text, "```") {
		text = codeFence.ReplaceAllString(text, "")
	}
	if strings.Contains(text, "\u00a0") {
		// Web pages indent with no-break spaces, which YAML takes for letters.
		text = lineStart.ReplaceAllStringFunc(text, func(start string) string { return strings.ReplaceAll(start, "\u00a0", " ") })
	}
	return text, nil
}

// wideEncoding recognises UTF-16 and UTF-32 by the byte-order mark, or by the
// zeros of a first character that is ASCII.
func wideEncoding(data []byte) encoding.Encoding {
	starts := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case len(data) < 2:
		return nil
	case starts("\xff\xfe\x00\x00") || starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case starts("\xff\xfe") || data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case starts("\xfe\xff") || data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}

// repairUTF8 reads each byte that is not UTF-8 as Windows-1252.
func repairUTF8(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	var text strings.Builder
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			r = charmap.Windows1252.DecodeByte(data[0])
		}
		text.WriteRune(r)
		data = data[size:]
	}
	return text.String()
}
