package access

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

type order = wire.AccessOrder

func TestWhatAnOrderLeavesOutIsFilledIn(t *testing.T) {
	people := []wire.Credential{{User: "kim", Role: "admin"}, {User: "kim", Role: "edit", Namespace: "shop"}, {User: "lee", Role: "admin"}}
	for given, want := range map[order]order{
		{}:                                 {User: api.Administrator, Role: "admin", Lifetime: pki.ExternalLifetime},
		{Lifetime: time.Hour}:              {User: api.Administrator, Role: "admin", Lifetime: time.Hour},
		{User: "zoë@example.net"}:          {User: "zoë@example.net", Role: "view", Lifetime: defaultLifetime},
		{User: "kim"}:                      {User: "kim", Role: "edit", Namespace: "shop", Lifetime: defaultLifetime},
		{User: "kim", Role: "view"}:        {User: "kim", Role: "view", Lifetime: defaultLifetime},
		{User: "lee", Namespace: "garden"}: {User: "lee", Role: "view", Namespace: "garden", Lifetime: defaultLifetime},
	} {
		if got, err := complete(given, people); got != want || err != nil {
			t.Errorf("%+v: got %+v, %v", given, got, err)
		}
	}
}

func TestOrdersThatAreRefused(t *testing.T) {
	for given, want := range map[order]string{
		{Role: "view"}: "name a person",
		{User: api.Administrator, Namespace: "shop"}:      "name a person",
		{User: "system:kube-scheduler"}:                   "not a person's name",
		{User: "kim\n"}:                                   "not a person's name",
		{User: strings.Repeat("k", 65)}:                   "not a person's name",
		{User: "kim", Role: "cluster-admin"}:              "not a role",
		{User: "kim", Namespace: "a:b"}:                   "not the name of a namespace",
		{User: "kim", Lifetime: -time.Hour}:               "from a second to ten years",
		{User: "kim", Lifetime: pki.ExternalLifetime + 1}: "from a second to ten years",
	} {
		if _, err := complete(given, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", given, err, want)
		}
	}
	full := slices.Repeat([]wire.Credential{{User: "kim", Role: "view"}}, mostCredentials)
	for user, taken := range map[string]bool{"lee": false, "kim": true, "": true} {
		if _, err := complete(order{User: user}, full); (err == nil) != taken {
			t.Errorf("%q, in a full list: %v", user, err)
		}
	}
}

func TestTheListHasTheLatestEndThatStillCounts(t *testing.T) {
	old := wire.Credential{User: "kim", Role: "view", Token: "a", Expires: 9}
	other := wire.Credential{User: "kim", Role: "view", Namespace: "shop"}
	for token, expires := range map[pki.TokenID]int64{"a": 9, "b": 5} {
		fresh := wire.Credential{User: "kim", Role: "view", Token: token, Expires: 5}
		got := with([]wire.Credential{old, other}, fresh)
		if fresh.Expires = expires; !slices.Equal(got, []wire.Credential{other, fresh}) {
			t.Errorf("with the token %s: %+v", token, got)
		}
	}
	for state, want := range map[*rotation.State]bool{
		{}: false, {Token: "a"}: false, {Token: "b", Step: rotation.Renew}: false, {Token: "b", Step: rotation.Drop}: true, {Token: "b"}: true,
	} {
		if isReplaced(old, *state) != want {
			t.Errorf("in %+v, being replaced is not %t", state, want)
		}
	}
}

func TestANameThatIsUsedAgainRevivesNothing(t *testing.T) {
	r := datastore.Registry{Revision: 7}
	enter := func(user, role, namespace string) {
		r.Trust.People = with(listed(r), wire.Credential{User: user, Role: role, Namespace: namespace, Serial: r.Serial(user)})
	}
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for _, b := range bindingsOf(r) {
			got = append(got, fmt.Sprintf("%s/%s %s", b.Namespace, b.Role, b.Groups))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	enter("kim", "admin", "")
	enter("kim", "admin", "shop")
	enter("lee", "view", "")
	const lee = "/view [nodeinit:lee:0:view]"
	expect("/cluster-admin [nodeinit:nodeinit-admin:0:admin nodeinit:kim:0:admin]", "shop/admin [nodeinit:kim:0:admin:shop]", lee)

	// The list still has kim, as after a restore.
	r = r.After(r.Revoking(datastore.Change{}, time.Unix(1, 0), "kim", api.Administrator))
	expect("/cluster-admin [nodeinit:nodeinit-admin:8:admin]", lee)
	enter("kim", "admin", "shop")
	expect("/cluster-admin [nodeinit:nodeinit-admin:8:admin]", lee, "shop/admin [nodeinit:kim:8:admin:shop]")
}
