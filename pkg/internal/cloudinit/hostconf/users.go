package hostconf

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

const maxUsers = 1000

var (
	userName = regexp.MustCompile(`^[A-Za-z_][\w.-]{0,31}$`)
	// userKeys tell one user's settings from the old mapping of names to users.
	userKeys = append([]string{"name", "sudo", "groups", "shell", "passwd", "lock_passwd", "ssh_import_id"}, KeySpellings...)
	// everyCommand is the end of a sudo rule that limits nothing.
	everyCommand = regexp.MustCompile(`[\s:)=]ALL$`)
)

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
	tooMany := v.Errorf("more than %d users: keep those who log in", maxUsers)
	add := func(name yamlnode.Value, settings map[string]yamlnode.Value) {
		if len(users) >= maxUsers {
			mistake = cmp.Or(mistake, tooMany)
			return
		}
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
		case slices.ContainsFunc(fields, func(f yamlnode.Field) bool { return slices.Contains(userKeys, f.Name) }):
			add(yamlnode.ByName(fields)["name"], yamlnode.ByName(fields))
		default:
			for _, field := range fields {
				if wanted, _ := field.Bool(); field.IsMapping() || wanted {
					settings, _ := field.Keys() // `name: true` has none.
					add(field.Key(), settings)
				}
			}
		}
	}
	return users, mistake
}

func readUser(name yamlnode.Value, settings map[string]yamlnode.Value, notes *Notes) (user User, _ error) {
	user.Sudo = readSudo(settings["sudo"], notes)
	mistake := MisspeltKeys(settings)
	for _, key := range KeySpellings {
		keys, keyMistake, err := ReadKeys(settings[key])
		if err != nil {
			return user, err
		}
		user.Keys, mistake = append(user.Keys, keys...), cmp.Or(mistake, keyMistake)
	}
	if password := cmp.Or(settings["passwd"], settings["hashed_passwd"], settings["plain_text_passwd"]); !password.IsEmpty() {
		notes.add(password.Errorf("no password is set, since only SSH keys log in"))
	}
	if !settings["ssh_import_id"].IsEmpty() {
		notes.add(settings["ssh_import_id"].Errorf("keys are not fetched: put them under ssh_authorized_keys"))
	}
	switch text, err := name.PublicText(); {
	case err != nil || text == "" || text == "default" || text == "root":
		return user, cmp.Or(err, mistake)
	case !userName.MatchString(text):
		return user, name.Errorf("%q is not a user's name: use up to 32 letters, digits and . _ -", text)
	default:
		user.Name = text
		return user, mistake
	}
}

// readSudo takes silence for yes: with no passwords, sudo that asks for one would be none. To cloud-init and Imager, null is no.
func readSudo(v yamlnode.Value, notes *Notes) bool {
	if sudo, err := v.Bool(); err == nil {
		if v.Node != nil && v.IsEmpty() {
			notes.add(v.Errorf("this user gets no sudo, since there is no password to ask for: write true to give it"))
		}
		return sudo || v.Node == nil
	}
	for _, item := range v.List() {
		if rule, _ := item.Text(); everyCommand.MatchString(rule) {
			return true
		}
	}
	notes.add(v.Errorf("a rule for some commands gives no sudo: put it in /etc/sudoers.d with write_files"))
	return false
}
