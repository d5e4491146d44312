package mirror

import (
	"path/filepath"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
)

// kept is the last record that a copy has heard.
type kept struct {
	Serial int64 `json:"serial"`
	// Current is about this copy.
	Current bool   `json:"current"`
	Sealed  []byte `json:"sealed"`
}

func keptFile(dir string) state.File[kept] {
	return state.File[kept]{Path: filepath.Join(dir, "record.json"), Format: 1}
}

// Freshness is higher for the better of a volume's copies, as far as they know themselves.
func Freshness(dir string) int64 {
	last, _, _ := keptFile(dir).Load() // What it does not know counts for nothing.
	if last.Current {
		return 2*last.Serial + 1
	}
	return 2 * last.Serial
}
