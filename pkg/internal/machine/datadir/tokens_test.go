package datadir

import (
	"os"
	"slices"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

func cardWith(token string) config.Config {
	return config.Config{Cluster: "home", Token: config.Token(token)}
}

func tokenPair(t *testing.T) (full, worker string) {
	t.Helper()
	full = pki.NewToken()
	keys, err := pki.NewKeyring("home", full)
	must(t, err)
	return full, keys.WorkerToken()
}

func TestWhichTokensANodeWakesWith(t *testing.T) {
	old, oldWorker := tokenPair(t)
	fresh, freshWorker := tokenPair(t)
	foreign := pki.NewToken()
	alone := func(all ...string) pki.Tokens { return pki.Tokens{All: all, Phase: pki.Alone} }
	midway := pki.Tokens{All: []string{old, fresh}, Phase: pki.Trusted}
	for name, test := range map[string]struct {
		stored pki.Tokens
		card   string
		want   pki.Tokens
	}{
		"never rotated":                   {card: old, want: alone(old)},
		"an old card":                     {alone(old, fresh), old, alone(old, fresh)},
		"a new card, midway":              {midway, fresh, midway},
		"another cluster's card":          {alone(old, fresh), foreign, alone(foreign)},
		"a worker's card gives up rights": {midway, oldWorker, pki.Tokens{All: []string{oldWorker, freshWorker}, Phase: pki.Trusted}},
		"the full token gives them":       {alone(oldWorker, freshWorker), fresh, alone(oldWorker, fresh)},
		"an old full token gives none":    {alone(oldWorker, freshWorker), old, alone(oldWorker, freshWorker)},
	} {
		home, rotated := Home(t.TempDir()), test.stored.All != nil
		if rotated {
			must(t, home.TokensFile().Save(Tokens{Tokens: test.stored}))
		}
		got, err := home.WakeTokens(cardWith(test.card))
		must(t, err)
		if !slices.Equal(got.All, test.want.All) || got.Phase != test.want.Phase {
			t.Errorf("%s: got %q in phase %s", name, got.All, got.Phase)
		}
		kept, exists, err := home.TokensFile().Load()
		if err != nil || exists != rotated || exists && !slices.Equal(kept.All, test.want.All) {
			t.Errorf("%s: the disk has %q, %v", name, kept.All, err)
		}
	}
}

func TestAClusterIsKnownByAnyOfItsTokensUntilTheyAreErased(t *testing.T) {
	home, old, fresh, foreign := Home(t.TempDir()), cardWith(pki.NewToken()), cardWith(pki.NewToken()), cardWith(pki.NewToken())
	must(t, home.TokensFile().Save(Tokens{Tokens: pki.Tokens{All: []string{string(old.Token), string(fresh.Token)}, Phase: pki.Alone}}))
	if !home.SameCluster(Fingerprint(fresh), old) || home.SameCluster(Fingerprint(fresh), foreign) || home.SameCluster(Fingerprint(foreign), old) {
		t.Error("its own tokens are not told from another cluster's")
	}
	for range 2 {
		must(t, home.eraseTokens())
	}
	if left, err := os.ReadDir(string(home)); err != nil || len(left) > 0 {
		t.Errorf("%v is left, %v", left, err)
	}
	if home.SameCluster(Fingerprint(fresh), old) || !home.SameCluster(Fingerprint(old), old) {
		t.Error("with no tokens stored, only the same token is the same cluster")
	}
}
