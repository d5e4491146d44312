//go:build !node

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"
)

// writeNewFile never overwrites, since the file may hold the only keys or
// backup of another cluster, and leaves nothing behind if it fails.
func writeNewFile(path string, write func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists and is left as it is: remove it, or name another file", path)
	}
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func writeJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func writeTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
		}
		if _, err := fmt.Fprintln(table, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}

// unfiltered is for our own steering, and for the output of programs that the operator runs.
func unfiltered(out io.Writer) io.Writer {
	if filter, is := out.(*plainText); is {
		return filter.to
	}
	return out
}

// oneLine keeps a value from passing for further lines or columns.
func oneLine(value string) string {
	return strings.Map(func(r rune) rune {
		if steersTerminal(r) {
			return ' '
		}
		return r
	}, value)
}

func isTerminal(out io.Writer) bool {
	file, isFile := unfiltered(out).(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}
