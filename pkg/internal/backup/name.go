package backup

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
)

const stampLayout = "20060102T150405Z"

var namePattern = regexp.MustCompile(`^(.+)-(\d{10})-(\d{8}T\d{6}Z)-([0-9a-f]{8})\.backup$`)

// entry is what the name of a backup says, in a folder or a bucket.
type entry struct {
	cluster string
	// sequence counts up in each place. It gives the order, as the clock cannot.
	sequence uint64
	taken    time.Time
	// id is random, and the same in every place.
	id uint32
}

func (e entry) name() string {
	return fmt.Sprintf("%s-%010d-%s-%08x.backup", e.cluster, e.sequence, e.taken.UTC().Format(stampLayout), e.id)
}

// entries returns the cluster's backups among the names, the oldest first.
func entries(cluster string, names []string) []entry {
	var all []entry
	for _, name := range names {
		match := namePattern.FindStringSubmatch(name)
		if match == nil || match[1] != cluster {
			continue
		}
		taken, err := time.Parse(stampLayout, match[3])
		if err != nil {
			continue
		}
		// The pattern allows only numbers that fit.
		sequence, _ := strconv.ParseUint(match[2], 10, 64)
		id, _ := strconv.ParseUint(match[4], 16, 32)
		all = append(all, entry{cluster: cluster, sequence: sequence, taken: taken, id: uint32(id)})
	}
	slices.SortFunc(all, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.sequence, b.sequence), strings.Compare(a.name(), b.name()))
	})
	return all
}

// newest returns the last entry. If there is none, its sequence is zero.
func newest(all []entry) entry {
	if len(all) == 0 {
		return entry{}
	}
	return all[len(all)-1]
}

func namesOf(files []repository.Entry) (names []string) {
	for _, file := range files {
		names = append(names, file.Name)
	}
	return names
}

// TakenAt returns the time in a scheduled backup's name, and false for any other name.
func TakenAt(name string) (time.Time, bool) {
	match := namePattern.FindStringSubmatch(name)
	if match == nil {
		return time.Time{}, false
	}
	taken, err := time.Parse(stampLayout, match[3])
	return taken, err == nil
}
