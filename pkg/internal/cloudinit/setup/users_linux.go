package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
)

const (
	homes    = "var/home"
	firstUID = 1000
	lastUID  = 59999
)

// idOf looks a name up in /etc/passwd or /etc/group.
func (s system) idOf(table, name string) (id int, found bool) {
	content, _ := os.ReadFile(s.path("etc/" + table)) // Without the file, there is nobody.
	for line := range strings.Lines(string(content)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[0] == name {
			id, err := strconv.Atoi(fields[2])
			return id, err == nil
		}
	}
	return 0, false
}

func isPerson(uid int) bool { return uid >= firstUID && uid <= lastUID }

// uidFor goes by the homes, which outlast /etc: a user keeps the files that were theirs, and gets nobody else's.
func (s system) uidFor(name string) int {
	next := firstUID
	entries, _ := os.ReadDir(s.path(homes)) // Without the folder, there are no homes.
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			continue
		}
		switch uid := int(info.Sys().(*syscall.Stat_t).Uid); {
		case isPerson(uid) && entry.Name() == name:
			return uid
		case isPerson(uid):
			next = max(next, uid+1)
		}
	}
	return next
}

func (s system) addUsers(ctx context.Context, users []hostconf.User) error {
	var errs []error
	var sudoers []byte
	for _, user := range users {
		err := s.addUser(ctx, user.Name)
		if errs = append(errs, err); err == nil && user.Sudo {
			// In quotes, a name such as ALL is only a name.
			sudoers = fmt.Appendf(sudoers, "%q ALL=(ALL:ALL) NOPASSWD:ALL\n", user.Name)
		}
	}
	if len(users) > 0 {
		_, err := s.put("etc/sudoers.d/seed", sudoers, 0o440)
		errs = append(errs, err)
	} else {
		_, err := s.drop("etc/sudoers.d/seed")
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (s system) addUser(ctx context.Context, name string) error {
	if uid, exists := s.idOf("passwd", name); exists && isPerson(uid) {
		return nil
	} else if exists {
		return fmt.Errorf("%s is one of the system's own accounts", name)
	}
	uid, home := s.uidFor(name), "/"+homes+"/"+name
	group := []string{"--user-group"}
	if _, taken := s.idOf("group", name); taken {
		group = []string{"--no-user-group", "--gid", "users"}
	}
	if err := s.run(ctx, slices.Concat([]string{"useradd", "--uid", strconv.Itoa(uid), "--home-dir", home, "--create-home", "--no-log-init",
		"--shell", "/bin/bash", "--password", "*"}, group, []string{"--", name})...); err != nil {
		return err
	}
	// The folder may be older than the account, from write_files.
	return os.Chown(s.path(home), uid, -1)
}

// admit lets the seed's keys in by SSH. Without a key, no server runs.
func (s system) admit(ctx context.Context, want hostconf.Settings) error {
	var errs []error
	needed := false
	for _, user := range append([]hostconf.User{{Name: "root", Keys: want.RootKeys}}, want.Users...) {
		if uid, _ := s.idOf("passwd", user.Name); user.Name != "root" && !isPerson(uid) {
			continue
		}
		errs, needed = append(errs, s.setKeys(user)), needed || len(user.Keys) > 0
	}
	if needed {
		errs = append(errs, s.run(ctx, "systemctl", "--no-block", "start", "ssh.service"))
	} else if s.done.SSH {
		errs = append(errs, s.run(ctx, "systemctl", "--no-block", "stop", "ssh.service"))
	}
	s.done.SSH = needed
	return errors.Join(errs...)
}

func (s system) setKeys(user hostconf.User) error {
	name := "etc/ssh/authorized_keys.d/" + user.Name
	if len(user.Keys) > 0 {
		// sshd reads the file as the user.
		_, err := s.put(name, []byte(strings.Join(user.Keys, "\n")+"\n"), 0o644)
		return err
	}
	_, err := s.drop(name)
	return err
}
