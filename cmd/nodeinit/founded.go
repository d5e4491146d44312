//go:build !node

package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// foundedMarks returns where it may be noted that a seed's cluster exists: beside the seed,
// with which the note then travels, or else in the user's own configuration.
func foundedMarks(seedPath string, c config.Config) (marks []string) {
	sum := sha256.Sum256([]byte("founded\x00" + c.Cluster + "\x00" + string(c.Token)))
	name := fmt.Sprintf("founded-%s-%x", c.Cluster, sum[:6])
	if info, err := os.Stat(seedPath); err == nil && info.IsDir() {
		marks = append(marks, filepath.Join(seedPath, "."+name))
	} else if err == nil && info.Mode().IsRegular() {
		marks = append(marks, filepath.Join(filepath.Dir(seedPath), "."+name))
	}
	if folder, err := os.UserConfigDir(); err == nil {
		marks = append(marks, filepath.Join(folder, "nodeinit", name))
	}
	return marks
}

func seenFounded(seedPath string, c config.Config) bool {
	return slices.ContainsFunc(foundedMarks(seedPath, c), func(mark string) bool {
		_, err := os.Stat(mark)
		return err == nil
	})
}

func (t *target) noteFounding(status api.Status) {
	if status.ClusterID != "" {
		t.markFounded(t.found.Config)
	}
}

func (t *target) markFounded(c config.Config) {
	if c.InitialNodes == 0 || seenFounded(t.seed, c) {
		return
	}
	text := fmt.Appendf(nil, "The cluster %q exists, so `nodeinit flash` and `nodeinit seed build` make join-only seeds.\n", c.Cluster)
	for _, mark := range foundedMarks(t.seed, c) {
		if os.MkdirAll(filepath.Dir(mark), 0o700) == nil && os.WriteFile(mark, text, 0o600) == nil {
			return
		}
	}
	fmt.Fprintln(os.Stderr, "nodeinit: cannot note that the cluster exists: give `flash` and `seed build` --join yourself")
}

// seedChoice is the flags that say which seed more machines get.
type seedChoice struct {
	path                   string
	worker, join, founding bool
}

func (s *seedChoice) addFlags(cmd *cobra.Command) {
	addSeedFlag(cmd, &s.path)
	cmd.Flags().BoolVar(&s.worker, "worker", false, "only join workers: use the worker token, and leave out what is for the control plane")
	cmd.Flags().BoolVar(&s.join, "join", false, "never found a cluster: leave out initialNodes")
	cmd.Flags().BoolVar(&s.founding, "founding", false, "keep initialNodes although the cluster has been seen, as for a restore")
	cmd.MarkFlagsMutuallyExclusive("founding", "join")
	cmd.MarkFlagsMutuallyExclusive("founding", "worker")
}

// read says so if it chooses another purpose than the flags do.
func (s *seedChoice) read(cmd *cobra.Command) (*seed.Seed, seed.Purpose, error) {
	source, err := readSoundSeed(s.path)
	switch {
	case err != nil:
		return nil, 0, err
	case s.worker:
		return source, seed.ForWorkers, nil
	case source.PurposeFor(seed.ForSame) == seed.ForWorkers:
		if s.founding {
			return nil, 0, usageError{fmt.Errorf("--founding needs a seed for machines that may vote, and %s is for workers", s.path)}
		}
		if source.Config.Token.IsFull() {
			cmd.PrintErrf("A machine with `role: %s` never votes, so it gets the worker token, as with --worker.\n", source.Config.Role)
		}
		return source, seed.ForWorkers, nil
	case s.join:
		return source, seed.ForJoining, nil
	case s.founding && source.Config.InitialNodes == 0:
		return nil, 0, usageError{fmt.Errorf("--founding needs a seed with initialNodes, and %s has none", s.path)}
	case !s.founding && source.Config.InitialNodes > 0 && seenFounded(s.path, source.Config):
		cmd.PrintErrf("The cluster %q has been founded, so this seed is join-only and cannot found a second one. --founding overrides that.\n", source.Config.Cluster)
		return source, seed.ForJoining, nil
	}
	return source, seed.ForSame, nil
}
