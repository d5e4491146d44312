package drbd

import (
	"fmt"
	"strings"
)

const (
	// wordSize is what 64 bits of DRBD's bitmap stand for.
	wordSize = 64 * 4096
	// maxParts keeps an outline small enough for a message.
	maxParts = 1 << 17
)

// Outline says where a copy has data. A new copy starts with those parts marked as lacking, and all else as equal: both have holes there.
// What is written afterwards, the first copy marks itself. DRBD alone would go through all of a thin volume, for hours, and fill many holes.
type Outline struct {
	// Generation is the UUID since which the copy marks its changes.
	Generation uint64 `json:"generation"`
	Size       int64  `json:"size"`
	// Used has a bit for each part.
	Used []byte `json:"used"`
}

func (o Outline) partSize() int64 { return (o.Size/wordSize/maxParts + 1) * wordSize }

// Mark notes that there is data from one offset up to another.
func (o *Outline) Mark(from, to int64) {
	for part := from / o.partSize(); part*o.partSize() < min(to, o.Size); part++ {
		for int(part/8) >= len(o.Used) {
			o.Used = append(o.Used, 0)
		}
		o.Used[part/8] |= 1 << (part % 8)
	}
}

// metadata is the text for drbdmeta's restore-md. A copy that is whole has the flags for consistent and up to date.
func (o Outline) metadata(whole bool) string {
	var text strings.Builder
	flags := map[bool]int{true: 0x11}[whole]
	fmt.Fprintf(&text, "version \"v08\";\nuuid { 0x%016X; 0x%016X; 0x%016[2]X; 0x%016[2]X; flags 0x%08X; }\n", o.Generation&^1, 0, flags)
	fmt.Fprintf(&text, "la-size-sect %d;\nbm-byte-per-bit 4096;\ndevice-uuid 0x%016X;\nla-peer-max-bio-size 0;\nal-stripes 1;\nal-stripe-size-4k 8;\nbm {\n", o.Size/512, 0)
	words := map[bool]string{false: strings.Repeat("0", 16), true: strings.Repeat("F", 16)}
	used := func(offset int64) bool {
		part := offset / o.partSize()
		return int(part/8) < len(o.Used) && o.Used[part/8]&(1<<(part%8)) != 0
	}
	for from, to := int64(0), int64(0); from < o.Size; from = to {
		for to < o.Size && used(to) == used(from) {
			to = min(to+o.partSize(), o.Size)
		}
		fmt.Fprintf(&text, "%d times 0x%s;\n", (to-from+wordSize-1)/wordSize, words[used(from)])
	}
	return text.String() + "}\n"
}
