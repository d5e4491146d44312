package storage

import "testing"

func TestOnlyABoundClaimCanBeFilling(t *testing.T) {
	w := newWorld(shop)
	n := boot(t, newPartition(t, shop)).join(w)
	if got := n.boundClaims(); got[shop] != "shop/data" {
		t.Errorf("the claims are %v", got)
	}
	w.owners[0].Bound = false
	if got := n.join(w).boundClaims(); len(got) > 0 {
		t.Errorf("a released volume counts: %v", got)
	}
}
