package beacon

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"
)

var sample = Beacon{
	Kind: Ask, ID: "000102030405060708090a0b0c0d0e0f", Address: netip.MustParseAddr("192.0.2.5"),
	Standing: 2, FullToken: true, Lifetime: 20 * time.Second,
}

// released is sample as version 1 sends it. Later releases must still read it.
const released = "4e494243010204686f6d65000102030405060708090a0b0c0d0e0fc000020502010014" +
	"329fb7eaa65c3be668725d74436e5d08e82ef85bae8e2855b184f394ccd5121f"

func codec(t testing.TB, name string, keyByte byte) Codec {
	t.Helper()
	c, err := NewCodec(name, bytes.Repeat([]byte{keyByte}, KeySize))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func encode(t testing.TB, c Codec, b Beacon) []byte {
	t.Helper()
	datagram, err := c.Encode(b)
	if err != nil {
		t.Fatal(err)
	}
	return datagram
}

func TestWireFormat(t *testing.T) {
	c := codec(t, "home", 1)
	datagram := encode(t, c, sample)
	if got := hex.EncodeToString(datagram); got != released {
		t.Errorf("encoded as %s", got)
	}
	if got, err := c.Decode(datagram); got != sample || err != nil {
		t.Errorf("decoded as %+v, %v", got, err)
	}
	if query := encode(t, c, Beacon{Kind: Query}); len(query) != len(datagram) {
		t.Errorf("a query of %d bytes draws an answer of %d", len(query), len(datagram))
	}
	longer := slices.Concat(datagram[:len(datagram)-sha256.Size], []byte("a later field"))
	if got, err := c.Decode(append(longer, sign(c.keys[0], longer)...)); got != sample || err != nil {
		t.Errorf("with a later field: %+v, %v", got, err)
	}
}

func TestDecodeSaysWhyNot(t *testing.T) {
	c := codec(t, "home", 1)
	good := encode(t, c, sample)
	newer := slices.Clone(good)
	newer[len(magic)]++
	for want, datagram := range map[error][]byte{
		ErrWrongKey:     encode(t, codec(t, "home", 2), sample),
		ErrOtherCluster: encode(t, codec(t, "work", 1), sample),
		ErrVersion:      newer,
		ErrMalformed:    good[:len(good)-1],
	} {
		if _, err := c.Decode(datagram); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	for bit := range 8 * len(good) {
		altered := slices.Clone(good)
		altered[bit/8] ^= 1 << (bit % 8)
		if _, err := c.Decode(altered); err == nil {
			t.Errorf("accepted with bit %d flipped", bit)
		}
	}
}

func TestBadInputIsRefused(t *testing.T) {
	key := make([]byte, KeySize)
	for name, key := range map[string][]byte{"": key, string(make([]byte, 256)): key, "home": key[1:]} {
		if _, err := NewCodec(name, key); err == nil {
			t.Errorf("accepted a name of %d bytes and a key of %d", len(name), len(key))
		}
	}
	for _, b := range []Beacon{{}, {Kind: Tell, ID: "abcd", Address: sample.Address}, {Kind: Tell, ID: sample.ID}} {
		if _, err := codec(t, "home", 1).Encode(b); err == nil {
			t.Errorf("encoded %+v", b)
		}
	}
}

func TestDestinations(t *testing.T) {
	for lan, want := range map[string]string{
		"192.0.2.5/24": "[239.255.97.43 192.0.2.255]",
		"10.1.2.3/14":  "[239.255.97.43 10.3.255.255]",
		"192.0.2.5/32": "[239.255.97.43]",
	} {
		if got := fmt.Sprint(Destinations(netip.MustParsePrefix(lan))); got != want {
			t.Errorf("%s: got %s, want %s", lan, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	c, other := codec(f, "home", 1), codec(f, "home", 2)
	for _, b := range []Beacon{sample, {Kind: Query}} {
		datagram := encode(f, c, b)
		f.Add(datagram[:len(datagram)-sha256.Size])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := other.Decode(data); err == nil {
			t.Fatal("accepted without the key")
		}
		// Signing takes the fuzzer past authentication, as any holder of the key could.
		b, err := c.Decode(slices.Concat(data, sign(c.keys[0], data)))
		if err != nil {
			return
		}
		if again, err := c.Decode(encode(t, c, b)); again != b || err != nil {
			t.Fatalf("%+v came back as %+v, %v", b, again, err)
		}
	})
}
