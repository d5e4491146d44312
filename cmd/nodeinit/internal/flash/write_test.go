package flash

import (
	"bytes"
	"context"
	"strings"
	"testing"
)

// card wraps round at its true size, as a counterfeit does.
type card []byte

func (c card) WriteAt(p []byte, at int64) (int, error) { return copy(c[at%int64(len(c)):], p), nil }
func (c card) ReadAt(p []byte, at int64) (int, error)  { return copy(p, c[at%int64(len(c)):]), nil }
func (card) Settle() error                             { return nil }

func TestFill(t *testing.T) {
	var image []byte
	for _, fill := range []byte{1, 2, 0, 3, 4, 5} {
		image = append(image, bytes.Repeat([]byte{fill}, chunkSize)...)
	}
	image = append(image, bytes.Repeat([]byte{6}, sectorSize)...)
	fill := func(ctx context.Context, chunks int, content []byte) (card, error) {
		used := card(bytes.Repeat([]byte{0xff}, chunks*chunkSize))
		return used, copier{ctx, used, false}.fill(bytes.NewReader(content), int64(len(image)), func(string, int64, int64) {})
	}
	if got, err := fill(t.Context(), 8, image); err != nil || !bytes.HasPrefix(got, image) {
		t.Errorf("a sound card does not hold the image: %v", err)
	}
	if _, err := fill(t.Context(), 4, image); err == nil || !strings.Contains(err.Error(), "reads back differently") {
		t.Errorf("a counterfeit card: %v", err)
	}
	if got, err := fill(t.Context(), 8, image[:3*chunkSize]); err == nil || !strings.Contains(err.Error(), "cut short") || !bytes.Equal(got[:chunkSize], zeros) {
		t.Errorf("half an image must leave the card without a partition table: %v", err)
	}
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	if _, err := fill(interrupted, 8, image); err == nil {
		t.Error("an interrupt went unnoticed")
	}
}
