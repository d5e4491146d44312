package node

import (
	"os"
	"os/exec"
	"strings"
	"time"

	sdnotify "github.com/coreos/go-systemd/v22/daemon"
)

const faultFile = "/var/lib/fault"

func init() {
	fault, _ := os.ReadFile(faultFile)
	switch strings.Join(os.Args[1:], " ") + ": " + strings.TrimSpace(string(fault)) {
	case "run: exit", "etcd: etcd":
		panic("this build is broken")
	case "run: ail":
		for ; ; time.Sleep(time.Second) {
			_, _ = sdnotify.SdNotify(false, "READY=1\nWATCHDOG=1\nSTATUS=this build gets nowhere")
		}
	case "run: hang":
		// Every program stops, so that nothing of this system can ask for a reboot. The next trial exits instead.
		_ = os.WriteFile(faultFile, []byte("exit"), 0o600)
		_ = exec.Command("sh", "-c", `sync; systemctl stop nodeinit-trial; echo "the broken build hangs" >/dev/console; systemctl freeze system.slice`).Run()
		time.Sleep(time.Hour)
	}
}
