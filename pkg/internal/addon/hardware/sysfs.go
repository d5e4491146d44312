package hardware

import (
	"io/fs"
	"strconv"
	"strings"
)

// sysfs is a machine's /sys. A file that is missing or unreadable is empty.
type sysfs struct{ fs.FS }

func (s sysfs) text(name string) string {
	content, _ := fs.ReadFile(s.FS, name)
	return strings.TrimSpace(string(content))
}

func (s sysfs) number(name string) int64 { return parseNumber(s.text(name)) }

func (s sysfs) glob(pattern string) []string {
	names, _ := fs.Glob(s.FS, pattern) // The patterns are sound.
	return names
}

// parseNumber also takes "0x0a", and is 0 for what is no number.
func parseNumber(text string) int64 {
	n, _ := strconv.ParseInt(text, 0, 64)
	return n
}
