package datadir

import (
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// SeedFile holds the seed that the node accepted.
func (h Home) SeedFile() state.File[seed.Kept] {
	return state.File[seed.Kept]{Path: filepath.Join(string(h), "seed.json"), Format: 2, Migrations: []state.Migration{{
		From: 1,
		Up:   converting(seed.Migrate),
		Down: converting(seed.Kept.ForFormat1),
	}}}
}

// keepFiles stores a seed again that the node runs on.
func (h Home) keepFiles(files seed.Files) error {
	kept, _, err := h.SeedFile().Load()
	if err != nil {
		return err
	}
	return h.SeedFile().Save(kept.With(files))
}

func converting[From, To any](convert func(From) To) func(json.RawMessage) (json.RawMessage, error) {
	return func(data json.RawMessage) (json.RawMessage, error) {
		var value From
		if err := json.Unmarshal(data, &value); err != nil {
			return nil, err
		}
		return json.Marshal(convert(value))
	}
}

// Secrets returns those of the accepted seed, and those of earlier ones that the journal may still hold.
func (h Home) Secrets(accepted *seed.Seed) []string {
	kept, _, _ := h.SeedFile().Load() // activeseed.Await has just read it.
	return slices.Concat(accepted.Secrets(), kept.FormerSecrets)
}
