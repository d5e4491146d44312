//go:build !node

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodeinit/nodeinit/cmd/nodeinit/internal/replace"
	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// revokedPath is of the file that has, by the cluster's ID, whom a restore onto blank machines must not let back in.
func (t *target) revokedPath() string {
	return seed.Beside(t.seed, t.found.Config.Cluster+".revoked.json")
}

func (t *target) readRevocations() (map[string]api.Revocations, error) {
	noted := map[string]api.Revocations{}
	text, err := os.ReadFile(t.revokedPath())
	if errors.Is(err, fs.ErrNotExist) {
		return noted, nil
	}
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text)
	}
	if err = cmp.Or(err, json.Unmarshal(text, &noted)); err != nil || noted == nil {
		return nil, fmt.Errorf("%s is unreadable (%w): put a copy back, or delete it", t.revokedPath(), err)
	}
	return noted, nil
}

// noteRevocations only warns, since the cluster itself has them.
func (t *target) noteRevocations(cmd *cobra.Command, c *connection) {
	access, err := askLeader(cmd.Context(), c, c.Access)
	if errors.Is(err, api.ErrOldRelease) {
		return
	}
	noted, readErr := t.readRevocations()
	if err = cmp.Or(err, readErr); err == nil && !noted[access.ClusterID].Covers(access.Revoked) {
		noted[access.ClusterID] = noted[access.ClusterID].Merge(access.Revoked)
		text, _ := json.MarshalIndent(noted, "", "  ") // No field can fail.
		err = writeSeedFile(t.revokedPath(), text)
	}
	if err != nil {
		cmd.PrintErrf("Who is shut out cannot be noted beside the seed (%v). A restore of an earlier backup onto blank machines would let them back in.\n", err)
	}
}

func (t *target) writeHistory(h seed.History) error {
	err := writeSeedFile(seed.HistoryPath(t.seed, t.found.Config.Cluster), h.Text())
	if err == nil {
		t.history = h
	}
	return err
}

// endRotation has this and every later command trust the new token alone.
func (t *target) endRotation(client *api.Client) error {
	h := seed.History{Former: t.history.Former}
	return errors.Join(client.UseHistory(h), t.writeHistory(h))
}

// replaceToken writes the old token down before the new one, so that no interruption loses either. inUse is the one that the cluster runs on.
func (t *target) replaceToken(files map[string][]byte, token config.Token, inUse string, kind seed.Pending) error {
	next := t.found.Config
	next.Token = token
	t.markFounded(next)
	former := slices.DeleteFunc(append(slices.Clone(t.history.Former), string(t.found.Config.Token)), func(old string) bool { return old == inUse })
	if err := t.writeHistory(seed.History{Former: append(former, inUse), Pending: kind}); err != nil {
		return err
	}
	for path, content := range files {
		if err := writeSeedFile(path, content); err != nil {
			return err
		}
	}
	return nil
}

// writeSeedFile follows a link, and returns once the file would outlast a power cut.
func writeSeedFile(path string, content []byte) error {
	if linked, err := filepath.EvalSymlinks(path); err == nil {
		path = linked
	}
	err := replace.File(path, func(file *os.File) error {
		_, err := file.Write(content)
		return err
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
