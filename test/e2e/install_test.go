//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/test/labtest"
)

const module = "github.com/nodeinit/nodeinit"

func TestInstalledCommandRunsASingleNodeClusterAnywhere(t *testing.T) {
	image, dir := labtest.Need(t, "NODEINIT_IMAGE"), t.TempDir()
	binary := installFromGit(t)
	run := func(args ...string) (string, error) {
		cmd := exec.Command(binary, args...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
		output, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(output)), err
	}
	ok := func(args ...string) string {
		t.Helper()
		output, err := run(args...)
		if err != nil {
			t.Fatalf("nodeinit %s: %v\n%s", strings.Join(args, " "), err, output)
		}
		return output
	}
	name := fmt.Sprintf("--name=installed-%d", os.Getpid())
	t.Cleanup(func() { ok("lab", "down", name) })

	ok("lab", "up", name, "--nodes", "1", "--image", image)
	labtest.Contains(t, "the status", ok("lab", "exec", name, "client", "--", "nodeinit", "status"), "n1    control-plane  yes")
	kubectl := func(args ...string) string {
		t.Helper()
		return ok(append([]string{"lab", "kubectl", name, "--"}, args...)...)
	}
	kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=60s")
	kubectl("run", "probe", "--image", labtest.Toolbox, "--restart=Never", "--", "nslookup", "-type=a", "kubernetes.default.svc.cluster.local")
	kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/probe", "--timeout=90s")
	labtest.Contains(t, "the pod's look-up", kubectl("logs", "probe"), "10.96.0.1")
}

// installFromGit publishes the working tree as a git repository, which git is told stands at the module's URL.
func installFromGit(t *testing.T) string {
	scratch := t.TempDir()
	repository := filepath.Join(scratch, "nodeinit.git")
	run := func(dir string, env []string, args ...string) string {
		t.Helper()
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("%q: %v\n%s", args, err, stderr.String())
		}
		return strings.TrimSpace(string(output))
	}
	tree := []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=.", "GIT_CONFIG_GLOBAL=/dev/null"}
	run(scratch, nil, "git", "init", "--quiet", "--bare", "--initial-branch=main", repository)
	run("../..", tree, "git", "add", "--all")
	run("../..", tree, "git", "-c", "user.name=test", "-c", "user.email=test@example.net", "commit", "--quiet", "--message=snapshot")

	// A module cache of its own keeps the snapshot out of the user's, which serves the dependencies.
	downloads := filepath.Join(run(scratch, nil, "go", "env", "GOMODCACHE"), "cache", "download")
	run(scratch, []string{
		"GOBIN=" + scratch, "GOMODCACHE=" + filepath.Join(scratch, "modules"), "GOFLAGS=" + os.Getenv("GOFLAGS") + " -modcacherw",
		"GOPROXY=file://" + downloads, "GONOPROXY=" + module, "GOSUMDB=off",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file",
	}, "go", "install", module+"/cmd/nodeinit@main")
	return filepath.Join(scratch, "nodeinit")
}
