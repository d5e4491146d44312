package state

import (
	"encoding/json"
	"fmt"
)

// Renamed is the migration to format 2, in which a field has another name.
func Renamed(before, after string) Migration {
	return Migration{From: 1, Up: rename(before, after), Down: rename(after, before)}
}

func rename(from, to string) func(json.RawMessage) (json.RawMessage, error) {
	return func(data json.RawMessage) (json.RawMessage, error) {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(data, &fields); err != nil || fields[from] == nil {
			return nil, fmt.Errorf("no field %s: %v", from, err)
		}
		fields[to] = fields[from]
		delete(fields, from)
		return json.Marshal(fields)
	}
}
