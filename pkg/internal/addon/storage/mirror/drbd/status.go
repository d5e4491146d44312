// Package drbd drives the kernel's DRBD 8.4 with Debian's drbdsetup and drbdmeta.
package drbd

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
)

// parseState finds a device in /proc/drbd, which unlike drbdsetup costs no process. Its entry begins as these do:
//
//	3: cs:SyncSource ro:Primary/Secondary ds:UpToDate/Inconsistent C r-----
//	   ns:1024 nr:0 dw:0 dr:2048 al:0 bm:0 lo:0 pe:0 ua:0 ap:0 ep:1 wo:f oos:4096
func parseState(proc string, minor int) (s arbiter.State) {
	inside := false
	for line := range strings.Lines(proc) {
		fields := strings.Fields(line)
		if len(fields) > 1 && strings.HasPrefix(fields[1], "cs:") {
			if inside = fields[0] == strconv.Itoa(minor)+":" && fields[1] != "cs:Unconfigured"; inside {
				s.Frozen = strings.HasPrefix(fields[len(fields)-1], "s")
			}
		}
		for _, field := range fields {
			if key, value, _ := strings.Cut(field, ":"); inside {
				take(&s, key, value)
			}
		}
	}
	if s.Link != arbiter.Connected {
		s.PeerPrimary = false
	}
	return s
}

func take(s *arbiter.State, key, value string) {
	own, peer, _ := strings.Cut(value, "/")
	switch key {
	case "cs":
		s.Link = linkOf(value)
	case "ro":
		s.Primary, s.PeerPrimary = own == "Primary", peer == "Primary"
	case "ds":
		s.Disk, s.PeerDisk = arbiter.Disk(own), arbiter.Disk(peer)
	case "oos":
		kib, _ := strconv.ParseInt(value, 10, 64) // It is only shown.
		s.Behind = kib << 10
	}
}

// linkOf takes the steps before a catch-up for a search, since the disks' states are not yet those that the catch-up gives them.
func linkOf(state string) arbiter.Link {
	switch state {
	case "StandAlone":
		return arbiter.Unlinked
	case "Connected", "SyncSource", "SyncTarget", "PausedSyncS", "PausedSyncT", "VerifyS", "VerifyT":
		return arbiter.Connected
	}
	return arbiter.Searching
}

// heldWrite matches a line of debugfs: the epoch, sector, size, direction and age in milliseconds, and later the state.
var heldWrite = regexp.MustCompile(`(?m)^\S+\t\d+\t\d+\tW\t(\d+)\t.*\tmaster: pending\tlocal:[^\t]*completed`)

func parseLongestHeld(requests string) time.Duration {
	match := heldWrite.FindStringSubmatch(requests)
	if match == nil {
		return 0
	}
	age, _ := time.ParseDuration(match[1] + "ms") // They are digits.
	return age
}
