package slots

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	"github.com/diskfs/go-diskfs/filesystem/fat32"
)

const (
	envHeader = "# GRUB Environment Block\n"
	// All variables fit into the file's first sector, which a disk writes whole or not at all.
	sectorSize = 512
)

// Env is what GRUB chooses a slot by; see image/boot/grub.cfg.
type Env struct {
	Order []Slot
	Tries map[Slot]int
	// Trial is the slot that is not confirmed, if any, and TrialSeconds how long it has to get healthy.
	Trial        Slot
	TrialSeconds int
	Args         KernelArgs
	// others are the lines that this release does not know.
	others []string
}

func parseEnv(sector []byte) Env {
	env := Env{Tries: map[Slot]int{}}
	text, sound := strings.CutPrefix(string(sector), envHeader)
	for line := range strings.Lines(text) {
		name, value, assigns := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		number, _ := strconv.Atoi(value) // GRUB too takes what is no number for no tries.
		switch slot, counts := strings.CutSuffix(name, "_tries"); {
		case !sound || !assigns || strings.HasPrefix(name, "#"):
		case name == "order":
			for _, word := range strings.Fields(value) {
				env.Order = append(env.Order, Slot(word))
			}
		case name == "trial":
			env.Trial = Slot(value)
		case name == "trial_seconds":
			env.TrialSeconds = number
		case name == "kernel_args":
			env.Args.Good = value
		case name == "trial_args":
			env.Args.Trial = value
		case name == "args_trial":
			env.Args.Stage = ArgsStage(value)
		case counts:
			env.Tries[Slot(slot)] = number
		default:
			env.others = append(env.others, name+"="+value)
		}
	}
	return env
}

func (e Env) sector() ([]byte, error) {
	lines := append(slices.Clone(e.others), "order="+strings.Trim(fmt.Sprint(e.Order), "[]"))
	for _, slot := range slices.Sorted(maps.Keys(e.Tries)) {
		lines = append(lines, fmt.Sprintf("%s_tries=%d", slot, e.Tries[slot]))
	}
	if e.Trial != "" {
		lines = append(lines, "trial="+string(e.Trial), fmt.Sprint("trial_seconds=", e.TrialSeconds))
	}
	if e.Args.Good != "" {
		lines = append(lines, "kernel_args="+e.Args.Good)
	}
	if e.Args.Stage != "" {
		lines = append(lines, "trial_args="+e.Args.Trial, "args_trial="+string(e.Args.Stage))
	}
	text := envHeader + strings.Join(lines, "\n") + "\n"
	if len(text) >= sectorSize {
		return nil, errors.New("grubenv has too many variables")
	}
	return []byte(text + strings.Repeat("#", sectorSize-len(text))), nil
}

// editing keeps an upgrade and a change of the arguments from undoing each other.
var editing sync.Mutex

// EditEnv changes grubenv on an EFI partition, and returns the result. Like GRUB, it
// overwrites the file's sector and mounts nothing, so a power cut cannot break the file system.
func EditEnv(partition string, edit func(*Env)) (Env, error) {
	editing.Lock()
	defer editing.Unlock()
	device, err := os.OpenFile(partition, os.O_RDWR, 0)
	if err != nil {
		return Env{}, err
	}
	defer device.Close()
	before := make([]byte, sectorSize)
	offset, err := locateEnv(device)
	if err == nil {
		_, err = device.ReadAt(before, offset)
	}
	if err != nil {
		return Env{}, fmt.Errorf("read grubenv: %w", err)
	}
	env := parseEnv(before)
	edit(&env)
	after, err := env.sector()
	if err != nil || bytes.Equal(before, after) {
		return env, err
	}
	_, err = device.WriteAt(after, offset)
	return env, errors.Join(err, device.Sync())
}

func locateEnv(device *os.File) (offset int64, err error) {
	defer func() {
		if damage := recover(); damage != nil { // go-diskfs trusts what it reads.
			err = fmt.Errorf("the EFI partition is damaged: %v", damage)
		}
	}()
	size, err := sizeOf(device)
	if err != nil {
		return 0, err
	}
	volume, err := fat32.Read(file.New(device, true), size, 0, 0)
	if err != nil {
		return 0, err
	}
	found, err := volume.OpenFile("/grub/grubenv", os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	ranges, err := found.(*fat12.File).GetDiskRanges()
	if err != nil {
		return 0, err
	}
	return int64(ranges[0].Offset), nil
}
