package drbd

import (
	"strings"
	"testing"
)

func TestAnOutlineMarksEveryBlockWithDataAndLittleElse(t *testing.T) {
	for size, want := range map[int64]string{
		4 << 20: "2 times 0xF 13 times 0x0 1 times 0xF",
		8 << 40: "257 times 0xF 33553920 times 0x0 255 times 0xF",
	} {
		o := Outline{Generation: 0xABC1, Size: size}
		o.Mark(wordSize-1, wordSize+1)
		o.Mark(size-4096, size+1<<30)
		text := o.metadata(false)
		_, bitmap, _ := strings.Cut(text, "bm {")
		got := strings.NewReplacer(strings.Repeat("F", 16)+";", "F", strings.Repeat("0", 16)+";", "0", "}", "").Replace(bitmap)
		if got = strings.Join(strings.Fields(got), " "); got != want || len(o.Used) > 16<<10 {
			t.Errorf("of %d bytes, in %d: got %s, want %s", size, len(o.Used), got, want)
		}
		if !strings.Contains(text, "uuid { 0x000000000000ABC0; 0x0000000000000000; 0x0000000000000000; 0x0000000000000000; flags 0x00000000; }") {
			t.Errorf("it begins %.200q", text)
		}
	}
}
