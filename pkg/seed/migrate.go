package seed

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// Migrate converts what the first release stored. That release guessed at a file's
// encoding, so each such file is rewritten once as the UTF-8 that it was taken for.
func Migrate(stored Files) Kept {
	kept := Kept{Files: maps.Clone(stored), Converted: map[string][]byte{}}
	for name, data := range stored {
		if text, differs := asFirstRead(data); differs {
			kept.Files[name], kept.Converted[digest(data)] = text, text
		}
	}
	return kept
}

// asFirstRead unwraps a file, since any layer of it may have had an encoding of its own.
func asFirstRead(data []byte) (converted []byte, differs bool) {
	u := unwrapper{decode: func(layer []byte) ([]byte, error) {
		text, err := decodeAsFirstRelease(layer)
		differs = differs || !bytes.Equal(text, layer)
		return text, err
	}}
	if _, err := u.documents(file{data: data}); err != nil || !differs {
		return nil, false
	}
	if len(u.texts) == 1 && len(u.skipped) == 0 {
		return []byte(u.texts[0]), true
	}
	boundary := digest(data)
	converted = fmt.Appendf(nil, "Content-Type: multipart/mixed; boundary=%s\n", boundary)
	for _, text := range u.texts {
		converted = fmt.Appendf(converted, "\n--%s\nContent-Type: text/plain\n\n%s", boundary, text)
	}
	for _, mediaType := range u.skipped {
		converted = fmt.Appendf(converted, "\n--%s\nContent-Type: %s\n\n", boundary, mediaType)
	}
	return fmt.Appendf(converted, "\n--%s--\n", boundary), true
}

func decodeAsFirstRelease(data []byte) (text []byte, _ error) {
	switch starts := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }; {
	case len(data) < 2:
	case starts("\xff\xfe\x00\x00") || starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewDecoder().Bytes(data)
	case starts("\xff\xfe") || data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	case starts("\xfe\xff") || data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	}
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			r = charmap.Windows1252.DecodeByte(data[0])
		}
		text, data = utf8.AppendRune(text, r), data[size:]
	}
	return text, nil
}

// ForFormat1 returns the files without the keys that releases of that format refuse, so that the node still has a seed after a rollback.
func (k Kept) ForFormat1() Files {
	if files, err := without(k.Files, chartsKey, "disks", "ingress", "install", "kernelArgs", "netboot", "notify", "oidc", "proxy", "trustedNetworks"); err == nil {
		return files
	}
	return k.Files // What cannot be read is no worse for being left alone.
}

func without(files Files, keys ...string) (Files, error) {
	s, parseErr := Parse(files)
	all, err := combine(files)
	if err := cmp.Or(parseErr, err); err != nil {
		return nil, err
	}
	fields, err := config.Fields(all.blocks()...)
	if err != nil {
		return nil, err
	}
	block := &yaml.Node{Kind: yaml.MappingNode}
	var dropped bool
	for _, field := range fields {
		if slices.Contains(keys, field.Name) {
			dropped = true
		} else if !field.IsEmpty() {
			value, err := field.PlainCopy()
			if err != nil {
				return nil, err
			}
			if field.Name == "disable" && slices.Contains(s.Config.Disable, cluster.Ingress) {
				dropped = true
				if err := value.Encode(slices.DeleteFunc(s.Config.Disable, func(part config.Part) bool { return part == cluster.Ingress })); err != nil {
					return nil, err
				}
			}
			block.Content = append(block.Content, yamlnode.TextNode(field.Name), value)
		}
	}
	if !dropped {
		return files, nil
	}
	return render(s.Config.Cluster, s.Config.Token, block, s.Hostname, s.Host)
}
