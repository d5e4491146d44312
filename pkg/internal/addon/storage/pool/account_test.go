package pool

import "testing"

func TestOnlyFilesCountAgainstASize(t *testing.T) {
	for name, c := range map[string]struct {
		counted, files, limit int64
		// quiet and due are later figures of btrfs's.
		quiet, due int64
	}{
		"every block can be changed":      {counted: 60, files: 60, limit: 160, quiet: 99, due: 100},
		"and again after a next snapshot": {counted: 110, files: 60, limit: 210, quiet: 149, due: 150},
		"a full one takes no more":        {counted: 150, files: 120, limit: 130, quiet: 150, due: 90},
		"empty files come to an end":      {counted: 290, files: 20, limit: 300, quiet: 300, due: 370},
		"a clone takes no room":           {counted: 40, files: 80, limit: 140, quiet: 99, due: 100},
	} {
		a := account{size: 100, credited: true, counted: c.counted, files: c.files}
		if a.limit() != c.limit || a.due(c.quiet) || !a.due(c.due) {
			t.Errorf("%s: the limit is %d, and it is measured at %d: %t, at %d: %t", name, a.limit(), c.quiet, a.due(c.quiet), c.due, a.due(c.due))
		}
	}
	if (account{size: 100}).due(100) {
		t.Error("a volume that has had no snapshot gets credit")
	}
}
