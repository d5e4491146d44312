//go:build !node

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/cmd/nodeinit/internal/dashboard"
)

// uiFlags are those that `ui` and `lab ui` share.
type uiFlags struct {
	noOpen    bool
	port      uint16
	backupDir string
}

func (f *uiFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.noOpen, "no-open", false, "only print the URL")
	cmd.Flags().Uint16Var(&f.port, "port", 0, "serve on this port of 127.0.0.1, instead of a free one")
	cmd.Flags().StringVar(&f.backupDir, "backup-dir", ".", "the folder into which the button for backups writes")
}

func (f *uiFlags) listen() (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(f.port)})
}

// uiLinks are the dashboard's URL, and one that leads there only once.
type uiLinks struct{ Lasting, Once string }

func (f *uiFlags) announce(cmd *cobra.Command, links uiLinks) error {
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), links.Lasting); err != nil {
		return err
	}
	cmd.PrintErrln("Whoever has this URL on this computer can read the logs, and reboot machines. Ctrl-C ends it.")
	if !f.noOpen {
		go func() {
			if err := browserCommand(links.Once).Run(); err != nil {
				cmd.PrintErrf("No browser could be started (%v), so open the URL yourself.\n", err)
			}
		}()
	}
	return nil
}

func browserCommand(url string) *exec.Cmd {
	switch uid := os.Getenv("SUDO_UID"); {
	case runtime.GOOS == "darwin":
		return exec.Command("open", url)
	case runtime.GOOS == "windows":
		return exec.Command("rundll32", "url.dll,FileProtocolHandler", url)
	case uid != "" && os.Geteuid() == 0:
		// The desktop is the user's, and no browser should run as root.
		return exec.Command("sudo", "-n", "-u", "#"+uid, "env", "XDG_RUNTIME_DIR=/run/user/"+uid, "xdg-open", url)
	}
	return exec.Command("xdg-open", url)
}

func newUICommand() *cobra.Command {
	var (
		where     target
		flags     uiFlags
		inherited bool
	)
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show the cluster in a browser",
		Long: `Serve a dashboard on this computer's loopback, and open it. It asks the nodes'
daemons, so it works before founding and while Kubernetes is down.`,
		Example: "  nodeinit ui --seed ./home\n  nodeinit ui --no-open --port 8443",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster := &uiCluster{where: where}
			if err := cluster.readSeed(); err != nil {
				return err
			}
			backupDir, err := filepath.Abs(flags.backupDir)
			if err != nil {
				return err
			}
			var listener net.Listener
			if inherited {
				listener, err = net.FileListener(os.Stdin)
			} else {
				listener, err = flags.listen()
			}
			if err != nil {
				return err
			}
			ctx, stop := context.WithCancel(cmd.Context())
			board := dashboard.New(ctx, dashboard.Options{Name: cluster.where.found.Config.Cluster, Cluster: cluster, Run: where.runCommand, BackupDir: backupDir})
			// A backup that is interrupted takes its file away.
			defer board.Wait()
			defer stop()
			server := &http.Server{Handler: board, ReadHeaderTimeout: askTimeout}
			context.AfterFunc(ctx, func() { _ = server.Close() })

			lasting, once := board.Paths()
			links := uiLinks{"http://" + listener.Addr().String() + lasting, "http://" + listener.Addr().String() + once}
			if inherited {
				err = writeJSON(cmd.OutOrStdout(), links)
			} else {
				err = flags.announce(cmd, links)
			}
			if err == nil {
				err = server.Serve(listener)
			}
			if errors.Is(err, http.ErrServerClosed) {
				return nil
			}
			return err
		},
	}
	where.addFlags(cmd)
	flags.add(cmd)
	cmd.Flags().BoolVar(&inherited, "inherit", false, "take the socket from standard input, and print the URLs as JSON, for `lab ui`")
	_ = cmd.Flags().MarkHidden("inherit") // The flag exists.
	return cmd
}

// runCommand is a button: it runs a command as the shell would, with the browser for its terminal.
func (t target) runCommand(ctx context.Context, args []string, console dashboard.Console) error {
	root := newRootCommand()
	root.SetOut(&plainText{to: console})
	root.SetErr(&plainText{to: console})
	root.SetArgs(append([]string{"--seed=" + t.seed, "--node=" + t.node}, args...))
	return root.ExecuteContext(withConfirm(ctx, console.Confirm))
}
