package setup

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
	"github.com/nodeinit/nodeinit/pkg/internal/net/netnstest"
)

var must = netnstest.Must

// fake returns a folder with these files, and the commands that are run on it.
func fake(t *testing.T, files map[string]string) (system, *[]string) {
	var commands []string
	s := system{root: t.TempDir(), done: &ledger{}, run: func(_ context.Context, args ...string) error {
		commands = append(commands, strings.Join(args, " "))
		return nil
	}}
	for name, text := range files {
		_, err := s.put(name, []byte(text), 0o644)
		must(t, err)
	}
	return s, &commands
}

func expectFile(t *testing.T, s system, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(s.path(name)); err != nil || string(got) != want {
		t.Errorf("%s: got %q, %v, want %q", name, got, err, want)
	}
}

func TestWritingFilesTwiceChangesNothing(t *testing.T) {
	s, commands := fake(t, map[string]string{"etc/hosts": "old\n"})
	for range 2 {
		must(t, s.writeFiles(t.Context(), []hostconf.File{
			{Path: "/etc/hosts", Content: []byte("a\n"), Append: true, Mode: 0o644},
			{Path: "/etc/sysctl.d/x.conf", Content: []byte("a\n"), Mode: 0o644},
			{Path: "/etc/hosts", Content: []byte("b\n"), Append: true, Mode: 0o600},
			{Path: "/etc/sysctl.d/x.conf", Content: []byte("b\n"), Append: true, Mode: 0o644},
		}))
	}
	expectFile(t, s, "etc/hosts", "old\na\nb\n")
	expectFile(t, s, "etc/sysctl.d/x.conf", "a\nb\n")
	if info, _ := os.Stat(s.path("etc/hosts")); info.Mode() != 0o600 || !slices.Equal(*commands, []string{"systemctl restart systemd-sysctl.service"}) {
		t.Errorf("got %v and %q", info.Mode(), *commands)
	}
}

func TestAnUnknownOwnerStopsNoOtherFile(t *testing.T) {
	s, _ := fake(t, nil)
	err := s.writeFiles(t.Context(), []hostconf.File{{Path: "/etc/a", Owner: "nginx", Mode: 0o644}, {Path: "/etc/b", Content: []byte("b"), Mode: 0o644}})
	if err == nil || !strings.Contains(err.Error(), "has no nginx") {
		t.Errorf("got %v", err)
	}
	expectFile(t, s, "etc/b", "b")
}

func TestTrust(t *testing.T) {
	s, _ := fake(t, map[string]string{bundle: "public\n", "etc/ssl/certs/public.pem": "public\n"})
	for range 2 {
		must(t, s.setTrust(hostconf.Trust{Trusted: []string{"mine\n"}}))
	}
	expectFile(t, s, bundle, "public\nmine\n")
	must(t, s.setTrust(hostconf.Trust{Trusted: []string{"mine\n"}, RemoveDefaults: true}))
	expectFile(t, s, bundle, "mine\n")
	if s.has("etc/ssl/certs/public.pem") {
		t.Error("a default is still trusted")
	}
}

func TestASystemAccountGetsNeitherKeysNorSudo(t *testing.T) {
	s, commands := fake(t, map[string]string{"etc/passwd": "backup:x:34:34:::\npi:x:1000:1000:::\n", "etc/ssh/authorized_keys.d/root": "old"})
	want := hostconf.Settings{Users: []hostconf.User{{Name: "backup", Keys: []string{"k"}, Sudo: true}, {Name: "pi", Sudo: true}}}
	if err := s.addUsers(t.Context(), want.Users); err == nil || !strings.Contains(err.Error(), "system's own") {
		t.Errorf("got %v", err)
	}
	must(t, s.admit(t.Context(), want))
	expectFile(t, s, "etc/sudoers.d/seed", "\"pi\" ALL=(ALL:ALL) NOPASSWD:ALL\n")
	if left, _ := os.ReadDir(s.path("etc/ssh/authorized_keys.d")); len(left)+len(*commands) > 0 {
		t.Errorf("with no key that counts, there are %v and %q", left, *commands)
	}
}

func TestAFileThatIsTakenOutIsUndone(t *testing.T) {
	s, commands := fake(t, map[string]string{"etc/hosts": "old\n", "etc/motd": "the image's", "etc/known": "line\n"})
	file := func(path, content string, appended bool) hostconf.File {
		return hostconf.File{Path: path, Content: []byte(content), Append: appended, Mode: 0o644}
	}
	for _, text := range []string{"first\n", "second\n"} {
		must(t, s.writeFiles(t.Context(), []hostconf.File{
			file("/etc/hosts", text, true), file("/etc/motd", text, false), file("/etc/known", "line\n", true),
			file("/etc/systemd/system/a.service", text, false), file("/var/data", text, false),
		}))
	}
	expectFile(t, s, "etc/hosts", "old\nsecond\n")
	must(t, os.WriteFile(s.path("var/data"), []byte("somebody's work"), 0o644))
	must(t, s.writeFiles(t.Context(), nil))
	for name, want := range map[string]string{"etc/hosts": "old\n", "etc/motd": "the image's", "etc/known": "line\n", "var/data": "somebody's work"} {
		expectFile(t, s, name, want)
	}
	if left, _ := os.ReadDir(s.path("etc/systemd/system")); len(left)+len(s.done.Files) > 0 || len(*commands) != 3 {
		t.Errorf("there are %v, %v and %q", left, s.done.Files, *commands)
	}
}

func TestAUserWhoIsTakenOutLosesTheAccountAndTheKeys(t *testing.T) {
	s, commands := fake(t, map[string]string{"etc/passwd": "backup:x:34:34:::\npi:x:1000:1000:::\nbyhand:x:1001:1001:::\n"})
	for _, users := range [][]hostconf.User{{{Name: "pi", Keys: []string{"k"}, Sudo: true}, {Name: "backup"}}, nil} {
		must(t, s.removeUsers(t.Context(), users))
		_ = s.addUsers(t.Context(), users) // It refuses the system's account.
		must(t, s.admit(t.Context(), hostconf.Settings{Users: users}))
	}
	want := []string{"systemctl --no-block start ssh.service", "userdel --force -- pi", "systemctl --no-block stop ssh.service"}
	if !slices.Equal(*commands, want) || s.has("etc/ssh/authorized_keys.d/pi") || s.has("etc/sudoers.d/seed") {
		t.Errorf("it ran %q, or left a file", *commands)
	}
}
