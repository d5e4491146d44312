package seed

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"
)

const (
	userData      = "user-data"
	vendorData    = "vendor-data"
	metaData      = "meta-data"
	networkConfig = "network-config"
	blockFile     = "nodeinit.yaml"

	maxSize = 16 << 20
)

var fileNames = []string{vendorData, userData, blockFile, metaData, networkConfig}

var errTooLarge = errors.New("larger than 16 MiB: remove what the node does not need")

// source is the seed files of one folder or volume, by their standard names, and the charts that its block names.
type source struct {
	place string
	files map[string]file
}

func (s source) equal(other source) bool {
	return maps.EqualFunc(s.files, other.files, func(a, b file) bool { return bytes.Equal(a.data, b.data) })
}

type file struct {
	// shownAs is what errors call the file.
	shownAs string
	data    []byte
}

// nameSuffixes is what editors and ISO writers add to a name.
var nameSuffixes = regexp.MustCompile(`(\.(txt|rtf|ya?ml|yam))*\.?(;1)?$`)

// standardName returns the seed file that a directory entry is, or "".
func standardName(entry string) string {
	entry = strings.ToLower(entry)
	stem := strings.ReplaceAll(nameSuffixes.ReplaceAllString(entry, ""), "_", "-")
	if stem == "nodeinit" {
		if strings.Trim(entry[len(stem):], ".;1") == "" {
			return "" // This is the program, which may well lie beside a seed.
		}
		return blockFile
	}
	for _, name := range []string{userData, vendorData, metaData, networkConfig} {
		// An ISO with neither Joliet nor Rock Ridge keeps eight characters.
		if stem == name || stem == name[:8] {
			return name
		}
	}
	return ""
}

// collect reads the seed files among the entries of one directory.
func collect(place string, entries []string, show func(entry string) string, open func(entry string) (io.ReadCloser, error)) (source, error) {
	s := source{place: place, files: map[string]file{}}
	for _, entry := range entries {
		name := standardName(entry)
		if name == "" {
			continue
		}
		reader, err := open(entry)
		if err != nil {
			return source{}, fmt.Errorf("%s: %w", show(entry), err)
		}
		data, err := readAtMost(reader, maxSize)
		if err = errors.Join(err, reader.Close()); err != nil {
			return source{}, fmt.Errorf("%s: %w", show(entry), err)
		}
		if other, twice := s.files[name]; twice && !bytes.Equal(other.data, data) {
			return source{}, fmt.Errorf("%s and %s could both be %s, and they differ: keep one", other.shownAs, show(entry), name)
		}
		s.files[name] = file{shownAs: show(entry), data: data}
	}
	return s, s.collectCharts(entries, show, open)
}

func readAtMost(reader io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if len(data) > limit {
		return nil, errTooLarge
	}
	return data, err
}
