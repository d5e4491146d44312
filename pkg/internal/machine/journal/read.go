package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/redact"
)

// Selection is a part of the journal.
type Selection struct {
	// Unit is empty for all of them.
	Unit string
	// Lines is 0 for all of them.
	Lines int
	// Previous selects the boot before this one.
	Previous, Follow bool
}

// ErrNoUnit marks a selection of a unit that the node does not have.
var ErrNoUnit = errors.New("the node has no such unit: try nodeinit, audit, etcd, kubelet, containerd, kube-apiserver, flannel, systemd-networkd or kernel")

var unitName = regexp.MustCompile(`^\w[\w@.-]{0,200}$`)

// Reader gives out what the journal and the system say, without secrets.
type Reader struct{ Redactor redact.Redactor }

// Copy writes a selection until it ends, or when following until ctx does.
func (r Reader) Copy(ctx context.Context, to io.Writer, want Selection) error {
	args := []string{"journalctl", "--no-pager", "--no-hostname", "--quiet", "--utc", "--output=short-iso-precise", "--lines=all"}
	if want.Lines > 0 {
		args[len(args)-1] = "--lines=" + strconv.Itoa(want.Lines)
	}
	if want.Previous {
		args = append(args, "--boot=-1")
	} else {
		args = append(args, "--boot")
	}
	if want.Follow {
		args = append(args, "--follow")
	}
	switch unit := want.Unit; unit {
	case "":
	case "kernel":
		args = append(args, "--dmesg")
	case "etcd", "addons", "cache":
		args = append(args, "--unit=nodeinit-"+unit)
	default:
		if !unitName.MatchString(unit) || exec.CommandContext(ctx, "systemctl", "cat", "--", unit).Run() != nil {
			return ErrNoUnit
		}
		args = append(args, "--unit="+unit)
	}
	return r.run(ctx, to, args)
}

func (r Reader) run(ctx context.Context, to io.Writer, args []string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stderr = &complaint
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	if err = r.Redactor.Copy(to, output); err != nil {
		cancel()
	}
	if waitErr := cmd.Wait(); err == nil && waitErr != nil {
		err = fmt.Errorf("%s: %w: %s", args[0], waitErr, r.Redactor.Text(strings.TrimSpace(complaint.String())))
	}
	return err
}

// None of these shows a file of the seed, a key or a Kubernetes object.
var inspections = []string{
	"cat /usr/lib/os-release /proc/version /proc/cmdline /proc/uptime /proc/loadavg /proc/meminfo",
	"date --utc --iso-8601=seconds",
	"systemctl list-units --no-pager --all --type=service",
	"journalctl --list-boots --no-pager",
	"ps -eo pid,ppid,stat,rss,time,comm --sort=-rss",
	"df -h -x overlay -x tmpfs",
	"lsblk -o NAME,SIZE,LOG-SEC,TRAN,PARTLABEL,FSTYPE,MODEL",
	"/usr/lib/nodeinit/describe-hardware",
	"ip -details -statistics address",
	"ip route show table all",
	"ip neighbour",
	"resolvectl status --no-pager",
	"ss -tulpn",
	"nft list ruleset",
}

// Inspect writes the state of the system. A command that fails or hangs is noted, and the rest go on.
func (r Reader) Inspect(ctx context.Context, to io.Writer) error {
	for _, command := range inspections {
		if _, err := fmt.Fprintf(to, "\n$ %s\n", command); err != nil {
			return err
		}
		running, cancel := context.WithTimeout(ctx, 15*time.Second)
		if err := r.run(running, to, strings.Fields(command)); err != nil {
			_, _ = fmt.Fprintln(to, err) // The next write reports a caller that has gone.
		}
		cancel()
	}
	return ctx.Err()
}
