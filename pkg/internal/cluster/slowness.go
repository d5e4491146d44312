package cluster

import "time"

// Slowness is how many times longer than others a machine waits for an answer. Without it,
// a slow CPU gives up on each TLS handshake and starts another, and does little else. Zero means 1.
type Slowness int

// SlownessOf goes by the time that one ECDSA signature takes to verify. All but the slowest machines get 1.
func SlownessOf(verification time.Duration) Slowness {
	return Slowness(min(max(verification/(2*time.Millisecond), 1), 5))
}

// Stretch returns a timeout or a period for this machine.
func (s Slowness) Stretch(d time.Duration) time.Duration { return d * time.Duration(max(s, 1)) }
