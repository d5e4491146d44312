// Package beacon is the small authenticated datagram by which nodes find each
// other, and by which the operator's machine finds them.
//
// A beacon holds no time, since clocks may be anywhere. It can therefore be
// replayed, which does no more than suggest an address to dial.
package beacon

import (
	"bytes"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// The layout, in bytes:
//
//	"NIBC" | version 1 | kind 1 | name length 1 | cluster name |
//	ID 16 | address 4 | standing 1 | flags 1 | lifetime in seconds 2 | ... | HMAC-SHA256 32
//
// A later release may add fields at the dots and keep the version.
const (
	magic         = "NIBC"
	version       = 1
	headerSize    = len(magic) + 3
	idSize        = 16
	bodySize      = idSize + 8
	flagFullToken = 1

	// KeySize is the length of the cluster's gossip secret.
	KeySize = 32
	// MaxSize is enough room to receive any beacon.
	MaxSize = 1024
)

// Group is the multicast group of all clusters.
var Group = netip.AddrFrom4([4]byte{239, 255, 97, 43})

// Why a datagram is not accepted.
var (
	ErrMalformed    = errors.New("not a beacon")
	ErrVersion      = errors.New("a beacon of another version")
	ErrOtherCluster = errors.New("a beacon of another cluster")
	ErrWrongKey     = errors.New("a beacon with this cluster's name and another token")
)

// Kind says what the sender wants.
type Kind uint8

// The kinds.
const (
	Tell  Kind = iota + 1 // A node is here.
	Ask                   // A node is here, and wants a Tell from everyone.
	Query                 // The operator wants a Tell from everyone. The other fields are empty.
)

// Beacon is one message.
type Beacon struct {
	Kind      Kind
	ID        cluster.NodeID
	Address   netip.Addr
	Standing  uint8 // higher for a node that knows more of the cluster
	FullToken bool
	// Lifetime is how long to believe it, in whole seconds.
	Lifetime time.Duration
}

// Codec writes and reads the beacons of one cluster.
type Codec struct {
	name string
	keys [][]byte
}

// NewCodec derives the beacon keys from the cluster's gossip secrets. It signs with the first, and takes all.
func NewCodec(clusterName string, keys ...[]byte) (Codec, error) {
	if clusterName == "" || len(clusterName) > math.MaxUint8 {
		return Codec{}, fmt.Errorf("the cluster's name has %d bytes, and needs 1 to %d", len(clusterName), math.MaxUint8)
	}
	c := Codec{name: clusterName}
	for _, key := range keys {
		if len(key) != KeySize {
			return Codec{}, fmt.Errorf("the discovery key has %d bytes, and needs %d", len(key), KeySize)
		}
		derived, err := hkdf.Key(sha256.New, key, nil, "nodeinit beacon v1", sha256.Size)
		if err != nil {
			return Codec{}, err
		}
		c.keys = append(c.keys, derived)
	}
	return c, nil
}

// Encode returns the datagram. All kinds have one size, so an answer amplifies nothing.
func (c Codec) Encode(b Beacon) ([]byte, error) {
	body := make([]byte, bodySize)
	switch b.Kind {
	case Query:
	case Tell, Ask:
		id, err := hex.DecodeString(string(b.ID))
		if err != nil || len(id) != idSize {
			return nil, fmt.Errorf("%q is not a node ID", b.ID)
		}
		if !isNodeAddress(b.Address) {
			return nil, fmt.Errorf("%s is not an IPv4 unicast address", b.Address)
		}
		var flags byte
		if b.FullToken {
			flags |= flagFullToken
		}
		body = append(append(id, b.Address.AsSlice()...), b.Standing, flags)
		body = binary.BigEndian.AppendUint16(body, uint16(min(max(b.Lifetime/time.Second, 0), math.MaxUint16)))
	default:
		return nil, fmt.Errorf("%d is not a kind of beacon", b.Kind)
	}
	datagram := append([]byte(magic), version, byte(b.Kind), byte(len(c.name)))
	datagram = append(append(datagram, c.name...), body...)
	return append(datagram, sign(c.keys[0], datagram)...), nil
}

// Decode reads a datagram. With ErrWrongKey it returns the Kind that was claimed.
func (c Codec) Decode(datagram []byte) (Beacon, error) {
	if len(datagram) < headerSize || !bytes.HasPrefix(datagram, []byte(magic)) {
		return Beacon{}, ErrMalformed
	}
	header := datagram[len(magic):headerSize]
	if header[0] != version {
		return Beacon{}, ErrVersion
	}
	kind, bodyStart, signedEnd := Kind(header[1]), headerSize+int(header[2]), len(datagram)-sha256.Size
	switch {
	case kind < Tell || kind > Query || signedEnd < bodyStart+bodySize:
		return Beacon{}, ErrMalformed
	case string(datagram[headerSize:bodyStart]) != c.name:
		return Beacon{}, ErrOtherCluster
	case !slices.ContainsFunc(c.keys, func(key []byte) bool { return hmac.Equal(datagram[signedEnd:], sign(key, datagram[:signedEnd])) }):
		return Beacon{Kind: kind}, ErrWrongKey
	case kind == Query:
		return Beacon{Kind: Query}, nil
	}
	id, fields := datagram[bodyStart:bodyStart+idSize], datagram[bodyStart+idSize:]
	b := Beacon{
		Kind:      kind,
		ID:        cluster.NodeID(hex.EncodeToString(id)),
		Address:   netip.AddrFrom4([4]byte(fields)),
		Standing:  fields[4],
		FullToken: fields[5]&flagFullToken != 0,
		Lifetime:  time.Duration(binary.BigEndian.Uint16(fields[6:])) * time.Second,
	}
	if !isNodeAddress(b.Address) {
		return Beacon{}, ErrMalformed
	}
	return b, nil
}

func sign(key, data []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(data)
	return mac.Sum(nil)
}

func isNodeAddress(address netip.Addr) bool { return address.Is4() && address.IsGlobalUnicast() }

// Destinations returns where to send so that all of a LAN hears: the group,
// and the broadcast address for switches that drop multicast.
func Destinations(lan netip.Prefix) []netip.Addr {
	if !lan.Addr().Is4() || lan.Bits() >= 31 {
		return []netip.Addr{Group}
	}
	last := lan.Addr().As4()
	binary.BigEndian.PutUint32(last[:], binary.BigEndian.Uint32(last[:])|math.MaxUint32>>lan.Bits())
	return []netip.Addr{Group, netip.AddrFrom4(last)}
}
