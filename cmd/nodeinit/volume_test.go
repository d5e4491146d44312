//go:build !node

package main

import (
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func TestAVolumeIsFoundByItsClaimOrItsID(t *testing.T) {
	all := []api.Volume{
		{Claim: "shop/data", Node: "n1", Folder: "pvc-11111111-1_shop_data", State: api.VolumeInUse},
		{Claim: "shop/data", Node: "n1", Folder: "pvc-22222222-2_shop_data", State: api.VolumeDeleted},
		{Claim: "shop/data", Node: "n2", Folder: "pvc-33333333-3_shop_data", State: api.VolumeDeleted},
		{Node: "n2", Folder: "odd\x1b[2J", State: api.VolumeOrphaned},
	}
	for name, want := range map[string]string{
		"shop/data": "pvc-22222222", "n2:pvc-33333333": "pvc-33333333", "n1:pvc-11111111": "is in-use", "shop/other": "no node", "": "no node",
	} {
		found, err := matchVolumes(all, name, api.VolumeDeleted)
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && !strings.HasPrefix(found[0].Folder, want) {
			t.Errorf("%q: got %v, %v", name, found, err)
		}
	}
	var table strings.Builder
	if err := writeVolumes(&table, all); err != nil || strings.Contains(table.String(), "\x1b") {
		t.Errorf("the table is %q: %v", &table, err)
	}
}

func TestTheBetterCopyOfADeletedMirrorIsTakenThoughItWasDeletedFirst(t *testing.T) {
	all := sortVolumes([]api.Volume{
		{Claim: "shop/db", Folder: "mirror-x~good", KeptSeconds: 900, Freshness: 15},
		{Claim: "shop/db", Folder: "mirror-x~stale", KeptSeconds: 5, Freshness: 11},
		{Claim: "shop/db", Folder: "mirror-older~1", KeptSeconds: 9000, Freshness: 99},
	})
	if all[0].Folder != "mirror-x~good" || all[1].Folder != "mirror-x~stale" {
		t.Errorf("got %+v", all)
	}
}
