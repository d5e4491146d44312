// Command ubootenv copies U-Boot from its input to its output, with the built-in settings changed as a file says.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: ubootenv CHANGES <u-boot.bin >changed.bin")
	}
	changes, readErr := os.ReadFile(os.Args[1])
	program, err := io.ReadAll(os.Stdin)
	if err = errors.Join(readErr, err); err == nil {
		err = edit(program, string(changes))
	}
	if err == nil {
		_, err = os.Stdout.Write(program)
	}
	if err != nil {
		log.Fatal("ubootenv: ", err)
	}
}

// edit works in place. The settings begin with bootcmd, each ends with a zero byte, and an empty one is the last.
func edit(program []byte, changes string) error {
	first := []byte("\x00bootcmd=")
	if bytes.Count(program, first) != 1 {
		return errors.New("cannot tell where the settings are")
	}
	room, _, _ := bytes.Cut(program[bytes.Index(program, first)+1:], []byte{0, 0})
	settings := strings.Split(string(room), "\x00")
	for line := range strings.Lines(changes) {
		line = strings.TrimSpace(line)
		name, value, assigns := strings.Cut(line, "=")
		if !assigns || strings.HasPrefix(line, "#") {
			continue
		}
		if settings = slices.DeleteFunc(settings, func(s string) bool { return strings.HasPrefix(s, name+"=") }); value != "" {
			settings = append(settings, line)
		}
	}
	edited := strings.Join(settings, "\x00")
	if len(edited) > len(room) {
		return fmt.Errorf("the settings are %d bytes too long: take out one that is not used", len(edited)-len(room))
	}
	clear(room[copy(room, edited):])
	return nil
}
