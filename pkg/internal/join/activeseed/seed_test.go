package activeseed

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/redact"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/join/founding"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const plainBlock = "nodeinit:\n  cluster: home\n  token: ni1-xqv3yzy7jbsgi6xk37gvvfm6xn66jyt6dsfm5q5fx6hsbnox2ka5semg\n"

func configWith(t *testing.T, keys string) config.Config {
	t.Helper()
	s, err := seed.Parse(seed.Files{"user-data": []byte(plainBlock + "  " + keys)})
	must(t, err)
	return s.Config
}

// bootWith accepts a card that has these files, as name and text in turn.
func bootWith(t *testing.T, home datadir.Home, files ...string) (*seed.Seed, health.Condition) {
	t.Helper()
	root := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		must(t, state.WriteFile(filepath.Join(root, "var/lib/cloud/seed/nocloud", file[0]), []byte(file[1]), 0o600))
	}
	accepted, conditions, err := acceptSeed(home, func(kept seed.Kept) (seed.Found, error) { return kept.FindIn(root) }, func(*seed.Seed) {}, false)
	must(t, err)
	return accepted, cmp.Or(conditions[:]...)
}

func expectRefusal(t *testing.T, got health.Condition, want string) {
	t.Helper()
	if (want == "") != (got.Code == "") || want != "" && (got.Code != health.SettingRefused || !strings.Contains(got.Cause, want)) {
		t.Errorf("got %+v, want %q", got, want)
	}
}

func TestTheFirstReleasesSeedIsMigratedAndItCanTakeOverAgain(t *testing.T) {
	const latin1 = plainBlock + "  registries: {a.example.net: {username: me, password: caf\xe9}}\n"
	home := datadir.Home(t.TempDir())
	first := state.File[seed.Files]{Path: home.SeedFile().Path, Format: 1}
	must(t, first.Save(seed.Files{"user-data": []byte(latin1)}))
	for _, card := range [][]string{nil, {"user-data", latin1}, {"user-data", latin1}, nil} {
		if got, condition := bootWith(t, home, card...); got.Config.Registries["a.example.net"].Password != "café" || condition.Code != "" {
			t.Fatalf("with the card %q: %+v", card, condition)
		}
	}
	if files, _, err := first.Load(); err != nil || !strings.Contains(string(files["user-data"]), "café") {
		t.Errorf("the first release reads %q, %v", files["user-data"], err)
	}
	if _, condition := bootWith(t, home, "user-data", latin1+"  zone: a"); condition.Code != health.SeedRejected || !strings.Contains(condition.Cause, "user-data:4") {
		t.Errorf("an edited card is guessed at: %+v", condition)
	}
}

func TestAFlagThatWasTakenOutStaysSecret(t *testing.T) {
	home := datadir.Home(t.TempDir())
	bootWith(t, home, "user-data", plainBlock+"  extraArgs: {kubelet: {made-up: hunter2}}")
	bootWith(t, home, "user-data", plainBlock)
	mended, _ := bootWith(t, home, "user-data", plainBlock)
	if got := redact.New(home.Secrets(mended)...).Text("FLAG: --made-up=hunter2"); strings.Contains(got, "hunter2") {
		t.Errorf("the journal of the boot before reads %q", got)
	}
}

func TestAnEditThatNeverTakesEffectIsACondition(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{"", "# a comment\ntimezone: UTC", ""},
		{"packages: [vim]", "\npackages: [vim] # as before", ""},
		{"", "packages: [vim]", "packages is ignored"},
		{"runcmd: [a]", "runcmd: [b]", "runcmd is ignored"},
		{"user: pi", "user: {name: pi, passwd: x}", "no password is set"},
		{"  initialNodes: 3", "  initialNodes: 5", "initialNodes counts only"},
		{"  initialNodes: 3", "", ""},
	} {
		home := datadir.Home(t.TempDir())
		bootWith(t, home, "user-data", plainBlock+c.before)
		_, err := home.Wake(cluster.Hardware{MACs: []string{"a"}})
		must(t, errors.Join(err, home.FoundingFile().Save(founding.Record{Founded: true})))
		_, condition := bootWith(t, home, "user-data", plainBlock+c.after)
		expectRefusal(t, condition, c.want)
	}

	home := datadir.Home(t.TempDir())
	bootWith(t, home, "nodeinit.yaml", plainBlock, "user-data", plainBlock)
	_, condition := bootWith(t, home, "nodeinit.yaml", plainBlock, "user-data", plainBlock+"  zone: attic")
	expectRefusal(t, condition, "replaced by nodeinit.yaml")
}

func TestADaemonThatFindsAnEditAsItRestartsAsksForAReboot(t *testing.T) {
	home := datadir.Home(t.TempDir())
	before, _ := bootWith(t, home, "user-data", plainBlock+"ca_certs: {remove_defaults: true}")
	after, _ := bootWith(t, home, "user-data", plainBlock)
	if got := []health.Code{checkRestart(before, after, true).Code, checkRestart(before, after, false).Code, checkRestart(after, after, true).Code}; !slices.Equal(got, []health.Code{health.SeedEdited, "", ""}) {
		t.Errorf("got %q", got)
	}
}

func TestAMemberKeepsItsNameAndSaysSo(t *testing.T) {
	const id = cluster.NodeID("ab12cd34")
	long := strings.Repeat("x", 63)
	for _, c := range []struct{ hostname, name, asked, want string }{
		{"pi", "pi", "pi", ""},
		{"pi", "pi-ab12", "pi", ""},
		{long, long[:58] + "-ab12", long, ""},
		{"", "node-ab12cd", "", ""},
		{"", "pi", "pi", ""},
		{"attic", "pi", "pi", "keeps the name pi"},
		{"pi", "pi-1", "pi-1", "keeps the name pi-1"},
		{"attic", "node-ab12cd", "node-ab12cd", "keeps the name node-ab12cd"},
	} {
		expectRefusal(t, checkHostname(c.hostname, wire.Assignment{Name: c.name}), c.want)
		expectRefusal(t, checkHostname(c.hostname, wire.Assignment{Name: "renamed", Hostname: c.hostname}), "")
		if got := AskedHostname(c.hostname, id, wire.Assignment{Name: c.name}); got != c.asked {
			t.Errorf("%+v: after a restore it would ask for %q", c, got)
		}
	}
}

func TestRangesAndARoleThatASeedAsksForInVainAreConditions(t *testing.T) {
	founded := keys.SettingsOf(configWith(t, "podCIDR: 10.1.0.0/16"))
	expectRefusal(t, checkRanges(configWith(t, ""), founded), "")
	expectRefusal(t, checkRanges(configWith(t, "podCIDR: 10.2.0.0/16"), founded), "founded with 10.1.0.0/16")
	expectRefusal(t, checkRole(config.RoleWorker, true), "votes until")
	expectRefusal(t, checkRole(config.RoleWorker, false), "")
}

func TestTheVIPIsTheClustersAndNotTheSeeds(t *testing.T) {
	first, second, third := configWith(t, "vip: 10.0.0.1"), configWith(t, "vip: 10.0.0.2"), configWith(t, "vip: 10.0.0.3")
	member := datadir.Membership{Assignment: wire.Assignment{ClusterID: "one", Settings: keys.SettingsOf(second)}, SeedSettings: keys.SettingsOf(first)}
	if blank, edited := vipAtBoot(first, false, datadir.Membership{}), vipAtBoot(third, true, member); blank != first.VIP || edited != third.VIP {
		t.Errorf("a blank node has %s, and one with an edit %s", blank, edited)
	}

	home := datadir.Home(t.TempDir())
	must(t, home.MembershipFile().Save(member))
	var assignment watch.Value[wire.Assignment]
	var contact watch.Value[wire.Contact]
	f := FollowVIP(home, first, false, &assignment, &contact)
	if got := f.VIP.Get(); got != second.VIP {
		t.Errorf("a member with an old seed boots with %s", got)
	}
	go func() { _ = f.Run(t.Context()) }()
	assignment.Set(wire.Assignment{ClusterID: "one", Settings: keys.SettingsOf(third)})
	contact.Set(wire.Contact{Admitted: true})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := f.VIP.Await(ctx, func(vip netip.Addr) bool { return vip == third.VIP })
	must(t, err)
}

func TestAStandingMistakeHidesNoIdleEdit(t *testing.T) {
	const mistaken = plainBlock + "ssh_authorized_keys: ['github:example']\n"
	home, root := datadir.Home(t.TempDir()), t.TempDir()
	bootWith(t, home, "user-data", mistaken)
	must(t, state.WriteFile(filepath.Join(root, "var/lib/cloud/seed/nocloud/user-data"), []byte(mistaken+"packages: [vim]\n"), 0o600))
	_, conditions, err := acceptSeed(home, func(kept seed.Kept) (seed.Found, error) { return kept.FindIn(root) }, func(*seed.Seed) {}, false)
	must(t, err)
	if conditions[0].Code != health.SeedMistake {
		t.Errorf("the mistake is not named: %+v", conditions)
	}
	expectRefusal(t, conditions[2], "packages")
}

func TestChooseSeed(t *testing.T) {
	seedOf := func(name, token string) *seed.Seed {
		return &seed.Seed{Config: config.Config{Cluster: name, Token: config.Token(token)}}
	}
	token, broken := pki.NewToken(), errors.New("line 3")
	kept, edited, renamed, foreign := seedOf("home", token), seedOf("home", token), seedOf("office", token), seedOf("home", pki.NewToken())
	worker := seedOf("home", workerTokenOf(t, kept.Config))
	badZone, alsoBadNetwork := seedOf("home", token), seedOf("home", token)
	badZone.Mistakes, alsoBadNetwork.Mistakes = []seed.Mistake{{Key: "timezone"}}, []seed.Mistake{{Key: "timezone"}, {Key: "network-config"}}
	for name, test := range map[string]struct {
		choice seedChoice
		want   *seed.Seed
		code   health.Code
	}{
		"first boot":              {seedChoice{found: edited}, edited, ""},
		"none":                    {seedChoice{findErr: seed.ErrNotFound}, nil, health.SeedMissing},
		"broken":                  {seedChoice{findErr: broken}, nil, health.SeedInvalid},
		"detached":                {seedChoice{kept: kept, findErr: seed.ErrNotFound}, kept, ""},
		"broken by an edit":       {seedChoice{kept: kept, findErr: broken}, kept, health.SeedRejected},
		"mistake at first boot":   {seedChoice{found: badZone}, badZone, health.SeedMistake},
		"mistake by an edit":      {seedChoice{kept: kept, found: badZone}, kept, health.SeedRejected},
		"one mistake more":        {seedChoice{kept: badZone, found: alsoBadNetwork}, badZone, health.SeedRejected},
		"one mistake fewer":       {seedChoice{kept: alsoBadNetwork, found: badZone}, badZone, health.SeedMistake},
		"edited":                  {seedChoice{kept: kept, found: edited, inCluster: true, votes: true, sameCluster: true}, edited, ""},
		"other token, blank":      {seedChoice{kept: kept, found: foreign}, foreign, ""},
		"other token, member":     {seedChoice{kept: kept, found: foreign, inCluster: true}, kept, health.SeedRejected},
		"other name, member":      {seedChoice{kept: kept, found: renamed, inCluster: true}, kept, health.SeedRejected},
		"worker, other name":      {seedChoice{kept: worker, found: seedOf("office", string(worker.Config.Token)), inCluster: true}, worker, health.SeedRejected},
		"worker token, non-voter": {seedChoice{kept: kept, found: worker, sameCluster: true, inCluster: true}, worker, ""},
		"worker token, voter":     {seedChoice{kept: kept, found: worker, sameCluster: true, inCluster: true, votes: true}, kept, health.SeedRejected},
	} {
		if got, condition := chooseSeed(test.choice); got != test.want || condition.Code != test.code {
			t.Errorf("%s: right seed %t, condition %+v, want %q", name, got == test.want, condition, test.code)
		}
	}
}

func workerTokenOf(t *testing.T, c config.Config) string {
	keys, err := pki.NewKeyring(c.Cluster, string(c.Token))
	must(t, err)
	return keys.WorkerToken()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
