package audit

import (
	"fmt"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestOnlyAMajorityOfAllVotersOutvotesAMembersData(t *testing.T) {
	// Each letter is a voter's data. A dash gave no digest, and a capital lacks the revision.
	for data, want := range map[string]string{
		"aaa":   "complete true, outvoted [], disputed 0",
		"aa-":   "complete true, outvoted [], disputed 0",
		"baa":   "complete true, outvoted [1], disputed 0",
		"aab":   "complete true, outvoted [3], disputed 0",
		"abaca": "complete true, outvoted [2 4], disputed 0",
		"abc":   "complete true, outvoted [], disputed 3",
		"ab":    "complete true, outvoted [], disputed 2",
		"ab-":   "complete true, outvoted [], disputed 2",
		"aab--": "complete true, outvoted [], disputed 3",
		"aaA":   "complete true, outvoted [3], disputed 0",
	} {
		var voters []wire.Member
		digests := map[uint64]datastore.Digest{}
		for i, letter := range data {
			id := uint64(i + 1)
			voters = append(voters, wire.Member{ID: id, Name: fmt.Sprint("n", id)})
			switch {
			case letter >= 'a':
				digests[id] = datastore.Digest{Hash: uint32(letter)}
			case letter != '-':
				digests[id] = datastore.Digest{Behind: true}
			}
		}
		found := compareDigests(voters, digests)
		if got := fmt.Sprintf("complete %t, outvoted %v, disputed %d", found.complete, found.outvotedIDs(), len(found.disputed)); got != want {
			t.Errorf("%s: got %s, want %s", data, got, want)
		}
		if reported := found.condition().Code != ""; reported != (len(found.disputed) > 0) {
			t.Errorf("%s: the condition is %+v", data, found.condition())
		}
	}
}
