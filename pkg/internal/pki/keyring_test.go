package pki

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
)

// The tokens of a cluster's founding and of its first rotation.
var oldToken, newToken = NewToken(), fullToken

// before stands for a node that has not heard of the new token.
const before Phase = 0

var phases = []Phase{before, Held, Trusted, Signing, Alone}

func keyringOf(phase Phase, tokens ...string) *Keyring {
	return must(KeyringOf("home", Tokens{All: tokens, Phase: phase}))
}

func keyringIn(phase Phase) *Keyring {
	if phase == before {
		return keyringOf(Alone, oldToken)
	}
	return keyringOf(phase, oldToken, newToken)
}

func workerOf(k *Keyring) *Keyring { return must(KeyringOf("home", k.WorkerTokens())) }

func connectionOf(k *Keyring, key ed25519.PrivateKey) (connection tls.ConnectionState) {
	for _, der := range must(k.ManagementTLS(key)).Certificates[0].Certificate {
		connection.PeerCertificates = append(connection.PeerCertificates, must(x509.ParseCertificate(der)))
	}
	return connection
}

func TestDaemonsKnowEachOtherUnlessOneHasOnlyTheOldTokenAndOneOnlyTheNew(t *testing.T) {
	for _, ours := range phases {
		for _, theirs := range phases {
			want, wantErr := Peer{ID: must(IDOf(connectionOf(keyringIn(before), nodeKey))), Token: keyringIn(Alone).Signer()}, error(nil)
			if ours == before || theirs == before {
				want.Token = keyringIn(before).Signer()
			}
			for _, caller := range []*Keyring{keyringIn(theirs), workerOf(keyringIn(theirs))} {
				if want.Full = caller.IsFull(); min(ours, theirs) == before && max(ours, theirs) == Alone {
					want, wantErr = Peer{}, ErrForeignPeer
				}
				for _, k := range []*Keyring{keyringIn(ours), workerOf(keyringIn(ours))} {
					if got, err := k.Identify(connectionOf(caller, nodeKey)); got != want || !errors.Is(err, wantErr) {
						t.Errorf("%q called by %q: got %+v, %v, want %+v", ours, theirs, got, err, want)
					}
				}
			}
		}
	}
}

func TestAnotherNodesCertificateDoesNotProveTheNewToken(t *testing.T) {
	_, otherKey, _ := ed25519.GenerateKey(nil)
	connection := connectionOf(workerOf(keyringIn(before)), nodeKey)
	connection.PeerCertificates = append(connection.PeerCertificates, connectionOf(keyringIn(Alone), otherKey).PeerCertificates...)
	if got, err := keyringIn(Trusted).Identify(connection); err != nil || got.Full || got.Token != keyringIn(before).Signer() {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := keyringIn(Alone).Identify(connection); !errors.Is(err, ErrForeignPeer) {
		t.Errorf("afterwards: got %+v, %v", got, err)
	}
}

func TestEtcdMembersGetOnUnlessOneTrustsOnlyTheOldCAAndOneOnlyTheNew(t *testing.T) {
	for _, ours := range phases {
		for _, theirs := range phases {
			ca, _, err := keyringIn(ours).EtcdCredentials(nodeKey, "a")
			_, pair, theirErr := keyringIn(theirs).EtcdCredentials(nodeKey, "b")
			if err = errors.Join(err, theirErr); err != nil {
				t.Fatal(err)
			}
			err = verifyChain(pair.Cert, ca)
			if refused := min(ours, theirs) <= Held && max(ours, theirs) == Alone; refused != (err != nil) {
				t.Errorf("%q shown the certificate of %q: got %v", ours, theirs, err)
			}
		}
	}
}

func TestHoldingATokenDoesNotRestartEtcdAndNeitherDoesSigningWithIt(t *testing.T) {
	for _, pair := range [][2]Phase{{before, Held}, {Trusted, Signing}} {
		ca, own, _ := keyringIn(pair[0]).EtcdCredentials(nodeKey, "a")
		if nextCA, next, err := keyringIn(pair[1]).EtcdCredentials(nodeKey, "a"); err != nil || !slices.Equal(ca, nextCA) || !reflect.DeepEqual(own, next) {
			t.Errorf("the bytes change with %q: %v", pair[1], err)
		}
	}
}

func TestWhatEachPhaseSendsAndSealsWith(t *testing.T) {
	old, fresh := keyringOf(Alone, oldToken), keyringOf(Alone, newToken)
	for phase, order := range map[Phase][]*Keyring{Held: {old, fresh}, Trusted: {old, fresh}, Signing: {fresh, old}, Alone: {fresh}} {
		k, signer := keyringIn(phase), order[0]
		var gossip [][]byte
		for _, each := range order {
			gossip = append(gossip, each.GossipKeys()...)
		}
		if !reflect.DeepEqual(k.GossipKeys(), gossip) || !reflect.DeepEqual(workerOf(k).GossipKeys(), gossip) {
			t.Errorf("%s: wrong gossip keys", phase)
		}
		if _, err := signer.Open("p", must(k.Seal("p", nil))); err != nil || k.Signer() != signer.Signer() || k.Fingerprint() != signer.Fingerprint() {
			t.Errorf("%s: the wrong token signs: %v", phase, err)
		}
		if _, err := k.Open("p", must(old.Seal("p", nil))); err != nil || !k.Has(old.Signer()) || !k.Knows(old.Fingerprint()) {
			t.Errorf("%s: the old token is forgotten: %v", phase, err)
		}
		if want := (Standing{fresh.Signer(), 2, phase}); k.Standing().Get() != want || workerOf(k).Standing().Get() != want {
			t.Errorf("%s: it stands at %+v, and a worker at %+v", phase, k.Standing().Get(), workerOf(k).Standing().Get())
		}
	}
}

func TestAKeyringRefusesTokensThatMakeNoSenseAndKeepsItsOwn(t *testing.T) {
	k := keyringIn(Signing)
	for name, tokens := range map[string]Tokens{
		"none":               {Phase: Alone},
		"no phase":           {All: []string{newToken}},
		"a later phase":      {All: []string{oldToken, newToken}, Phase: Alone + 1},
		"nothing to replace": {All: []string{newToken}, Phase: Signing},
		"two kinds":          {All: []string{workerToken, oldToken}, Phase: Held},
		"a typo":             {All: []string{oldToken[1:], newToken}, Phase: Alone},
	} {
		if err := k.Set(tokens); err == nil || k.Standing().Get() != keyringIn(Signing).Standing().Get() {
			t.Errorf("%s: got %v, and it stands at %+v", name, err, k.Standing().Get())
		}
	}
	if got := fmt.Sprintf("%v %+v %#v", k.Tokens(), k.Tokens(), k.Tokens()); got != "[tokens] [tokens] [tokens]" {
		t.Errorf("a log would show %s", got)
	}
}

func TestTheNewestTokenAloneBringsBackTheFormer(t *testing.T) {
	sealed := must(keyringIn(Held).SealFormer())
	if _, err := keyringIn(before).OpenFormer(sealed); err == nil {
		t.Error("the old token opens them")
	}
	card := keyringOf(Alone, newToken)
	former := must(card.OpenFormer(sealed))
	if got := card.Tokens().WithFormer(slices.Concat(former, former, []string{newToken})); !reflect.DeepEqual(got, keyringIn(Alone).Tokens()) {
		t.Errorf("got %q", got.All)
	}
}

func TestAFormerTokenVouchesOnlyTowardsANodeThatStillSignsWithIt(t *testing.T) {
	old := keyringIn(before)
	endorsement := must(keyringIn(Alone).Endorse(old.Signer(), "this"))
	if !old.Endorses("this", endorsement) || !workerOf(old).Endorses("this", endorsement) {
		t.Error("a node that was off does not believe it")
	}
	if old.Endorses("that", endorsement) || keyringIn(Alone).Endorses("this", endorsement) {
		t.Error("it counts for another statement, or after the rotation")
	}
	if _, err := workerOf(old).Endorse(old.Signer(), "this"); err == nil {
		t.Error("a worker token vouches")
	}
}
