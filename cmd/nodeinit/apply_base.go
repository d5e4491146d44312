//go:build !node

package main

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// base is the last revision that a seed was applied as, and the last that this user applied from any seed. Zero is none.
type base struct {
	seed, user int64
	// The first is beside the seed, with which it then travels. The others are in the user's own configuration.
	beside, forSeed, forUser string
}

func readBase(seedPath, clusterID, machine string) base {
	name := strings.TrimSuffix("applied-"+url.PathEscape(clusterID+"-"+machine), "-")
	b := base{beside: filepath.Join(seedPath, "."+name)}
	if info, err := os.Stat(seedPath); err == nil && !info.IsDir() {
		b.beside = filepath.Join(filepath.Dir(seedPath), "."+name+"-"+filepath.Base(seedPath))
	}
	if folder, err := os.UserConfigDir(); err == nil {
		whole, _ := filepath.Abs(seedPath) // At worst two seeds share a note.
		b.forUser = filepath.Join(folder, "nodeinit", name)
		b.forSeed = fmt.Sprintf("%s-%.6x", b.forUser, sha256.Sum256([]byte(whole)))
	}
	b.seed, b.user = max(readRevision(b.beside), readRevision(b.forSeed)), readRevision(b.forUser)
	if machine != "" {
		whole := readBase(seedPath, clusterID, "")
		b.seed, b.user = max(b.seed, whole.seed), max(b.user, whole.user)
	}
	return b
}

func readRevision(path string) int64 {
	text, _ := os.ReadFile(path) // What is missing or damaged is none, which errs on the side of asking.
	number, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return number
}

// write uses the user's configuration for a seed whose folder is read-only.
func (b base) write(cmd *cobra.Command, revision int64) {
	save := func(path string) bool {
		return path != "" && os.MkdirAll(filepath.Dir(path), 0o700) == nil && os.WriteFile(path, fmt.Appendln(nil, revision), 0o600) == nil
	}
	if forUser := save(b.forUser); !save(b.beside) && !save(b.forSeed) && !forUser {
		cmd.PrintErrln("It cannot be noted which revision this seed has seen, so the next change to the same keys needs --overwrite.")
	}
}
