package hostconf

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/yamlnode"
)

// KeySpellings has the one with hyphens because older guides do.
var KeySpellings = []string{"ssh_authorized_keys", "ssh-authorized-keys"}

var userName = regexp.MustCompile(`^[A-Za-z_][\w.-]{0,31}$`)

// User is an account that logs in by SSH.
type User struct {
	Name string   `yaml:"name"`
	Keys []string `yaml:"ssh_authorized_keys,omitempty"`
	Sudo bool     `yaml:"sudo"`
}

// ReadUsers reads `user` or `users`: names, mappings, or the old mapping of names to users.
// Keys that belong to no account of their own, such as root's, are under the name "".
// It returns them even beside a mistake, so that a slip in a name locks nobody out.
func ReadUsers(v yamlnode.Value, notes *Notes) (users []User, mistake error) {
	add := func(name yamlnode.Value, settings map[string]yamlnode.Value) {
		user, err := readUser(name, settings, notes)
		users, mistake = append(users, user), cmp.Or(mistake, err)
	}
	for _, item := range v.List() {
		fields, err := item.Fields()
		switch {
		case !item.IsMapping():
			names, err := item.Text()
			mistake = cmp.Or(mistake, err)
			for name := range strings.SplitSeq(names, ",") {
				one := *item.Node
				one.Value = name
				add(yamlnode.Value{File: item.File, Node: &one, Name: item.Name}, nil)
			}
		case err != nil:
			mistake = cmp.Or(mistake, err)
		case slices.ContainsFunc(fields, func(f yamlnode.Field) bool { return f.Name == "name" || !f.IsMapping() && !f.IsEmpty() }):
			add(yamlnode.ByName(fields)["name"], yamlnode.ByName(fields))
		default:
			for _, field := range fields {
				if settings, _ := field.Keys(); field.IsMapping() {
					add(field.Key(), settings)
				}
			}
		}
	}
	return users, mistake
}

func readUser(name yamlnode.Value, settings map[string]yamlnode.Value, notes *Notes) (user User, _ error) {
	sudo, err := settings["sudo"].Bool()
	user.Sudo = sudo || err != nil || settings["sudo"].IsEmpty()
	for _, key := range KeySpellings {
		keys, err := ReadKeys(settings[key])
		if err != nil {
			return user, err
		}
		user.Keys = append(user.Keys, keys...)
	}
	if password := cmp.Or(settings["passwd"], settings["hashed_passwd"], settings["plain_text_passwd"]); !password.IsEmpty() {
		notes.add(password.Errorf("no password is set, since only SSH keys log in"))
	}
	if !settings["ssh_import_id"].IsEmpty() {
		notes.add(settings["ssh_import_id"].Errorf("keys are not fetched: put them under ssh_authorized_keys"))
	}
	switch text, err := name.PublicText(); {
	case err != nil || text == "" || text == "default" || text == "root":
		return user, err
	case !userName.MatchString(text):
		return user, name.Errorf("%q is not a user's name: use up to 32 letters, digits and . _ -", text)
	default:
		user.Name = text
		return user, nil
	}
}

// ReadKeys reads one SSH key, several on lines of their own, a list, or meta-data's mapping of names to keys.
func ReadKeys(v yamlnode.Value) (keys []string, _ error) {
	if v.IsMapping() {
		fields, err := v.Fields()
		for _, field := range fields {
			more, fieldErr := ReadKeys(field.Value)
			keys, err = append(keys, more...), cmp.Or(err, fieldErr)
		}
		return keys, err
	}
	for _, item := range v.List() {
		text, err := item.Text()
		if err != nil {
			return nil, err
		}
		if strings.Contains(text, "PRIVATE KEY-----") {
			return nil, item.Errorf("this is a private key: use the public one, from the file that ends in .pub")
		}
		for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				keys = append(keys, line)
			}
		}
	}
	return keys, nil
}
