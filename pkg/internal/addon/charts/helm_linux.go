package charts

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/redact"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	// upgradeWithin leaves room for several hooks, to each of which Helm gives five minutes.
	fetchWithin, upgradeWithin = 5 * time.Minute, 30 * time.Minute
	// stopWithin lets Helm note that it was stopped.
	stopWithin = 5 * time.Second
	// repositoryName is what Helm knows a job's one repository by.
	repositoryName = "seed"
	// shortestHidden keeps a value such as "true" from being blanked all over a message.
	shortestHidden = 6
)

// helm is the program.
type helm struct {
	program string
	// runDir is in memory, and takes the secrets. cacheDir is on disk, and takes what is downloaded.
	runDir, cacheDir string
}

// tidy removes what a daemon that was killed has left.
func (h helm) tidy() { _, _ = os.RemoveAll(h.runDir), os.RemoveAll(h.cacheDir) }

// job is one try at one chart, with folders and a way to the network of its own.
type job struct {
	program     string
	chart       config.Chart
	server      config.Registry
	home, cache string
	relay       *outbound.Relay
	end         func()
}

func (h helm) begin(ctx context.Context, c config.Config, chart config.Chart, kubeconfig []byte) (_ *job, err error) {
	if err := config.CheckArchives([]config.Chart{chart}); err != nil {
		return nil, err
	}
	folder := chart.Namespace + "_" + chart.Name
	j := &job{program: h.program, chart: chart, server: c.Registries[chart.Host()], home: filepath.Join(h.runDir, folder), cache: filepath.Join(h.cacheDir, folder)}
	ctx, stopRelay := context.WithCancel(ctx)
	j.end = func() {
		stopRelay()
		_, _ = os.RemoveAll(j.home), os.RemoveAll(j.cache)
	}
	err = errors.Join(os.MkdirAll(filepath.Join(j.home, "ca"), 0o700), os.MkdirAll(j.cache, 0o700))
	for name, content := range j.files(kubeconfig) {
		if err == nil {
			err = os.WriteFile(filepath.Join(j.home, name), content, 0o600)
		}
	}
	if err == nil {
		j.relay, err = outbound.StartRelay(ctx, outbound.Transport(nil, outbound.ProxyOf(c)))
	}
	if err != nil {
		j.end()
		return nil, err
	}
	return j, nil
}

// files keep the secrets out of Helm's arguments, which any process can read.
func (j *job) files(kubeconfig []byte) map[string][]byte {
	type object = map[string]any
	repository, logins := object{"name": repositoryName, "url": j.chart.Repository}, object{}
	username, password := j.server.Username, string(j.server.Password)
	switch host := j.chart.Host(); {
	case username == "":
	case j.chart.Repository == "":
		if host == "docker.io" {
			host = "https://index.docker.io/v1/" // That is where Docker files its own login.
		}
		logins[host] = object{"auth": []byte(username + ":" + password)}
	case strings.HasPrefix(j.chart.Repository, "https:") || j.server.PlainHTTP:
		repository["username"], repository["password"] = username, password
	}
	return map[string][]byte{
		"kubeconfig": kubeconfig, "values.json": []byte(j.chart.Values), "ca/server.crt": []byte(j.server.CA),
		"repositories.json": kube.Encode(object{"repositories": []object{repository}}), "logins.json": kube.Encode(object{"auths": logins}),
	}
}

// fetch returns the path of the packed chart.
func (j *job) fetch(ctx context.Context) (string, error) {
	if j.chart.IsFile() {
		path := filepath.Join(j.cache, "chart.tgz")
		return path, os.WriteFile(path, []byte(j.chart.Archive), 0o600)
	}
	ctx, cancel := context.WithTimeout(ctx, fetchWithin)
	defer cancel()
	reference, folder := j.chart.Chart, filepath.Join(j.cache, "pulled")
	err := os.Mkdir(folder, 0o700)
	if j.chart.Repository != "" && err == nil {
		reference, err = repositoryName+"/"+reference, j.run(ctx, "repo", "update")
	}
	if err == nil {
		err = j.run(ctx, "pull", "--destination="+folder, "--version="+j.chart.Version, fmt.Sprint("--plain-http=", j.server.PlainHTTP), "--", reference)
	}
	if err != nil {
		return "", err
	}
	pulled, err := os.ReadDir(folder)
	if err != nil || len(pulled) != 1 {
		return "", errors.Join(errors.New("helm has not pulled one file"), err)
	}
	return filepath.Join(folder, pulled[0].Name()), nil
}

// upgrade waits for the chart's hooks, but not for its pods, which may need a later chart or machine.
func (j *job) upgrade(ctx context.Context, archive, labels string) error {
	ctx, cancel := context.WithTimeout(ctx, upgradeWithin)
	defer cancel()
	return j.run(ctx, "upgrade", "--install", "--namespace="+j.chart.Namespace, "--create-namespace", "--labels="+labels,
		"--reset-values", "--values="+filepath.Join(j.home, "values.json"), "--server-side=true", "--force-conflicts", "--hide-notes",
		"--", j.chart.Name, archive)
}

func (j *job) run(ctx context.Context, args ...string) error {
	// It gives way to the control plane, and is the first to go if memory runs out.
	cmd := exec.CommandContext(ctx, "choom", slices.Concat([]string{"-n", "1000", "--", "nice", "-n", "10", j.program}, args)...)
	inHome := func(name string) string { return filepath.Join(j.home, name) }
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + j.home, "TMPDIR=" + j.cache, "HELM_CACHE_HOME=" + j.cache, "GOMAXPROCS=2", "GOGC=50",
		"KUBECONFIG=" + inHome("kubeconfig"), "HELM_REPOSITORY_CONFIG=" + inHome("repositories.json"), "HELM_REGISTRY_CONFIG=" + inHome("logins.json"),
		// Go trusts this folder beside the system's file. It takes no proxy to the API server, which is on loopback.
		"SSL_CERT_DIR=" + inHome("ca"), "HTTP_PROXY=" + j.relay.URL, "HTTPS_PROXY=" + j.relay.URL,
	}
	var said output
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = j.home, &said, &said, stopWithin
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	// The daemon's group may use the disk space that is reserved for etcd.
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{}}
	}
	err := cmd.Run()
	unreached := j.relay.TakeFailure()
	switch failed, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("helm %s was stopped: %w", args[0], ctx.Err())
	case !exited:
		return err
	case failed.ExitCode() < 0:
		return fmt.Errorf("helm was killed, as it is when the node runs out of memory (%w)", err)
	case unreached != nil:
		return unreached
	}
	return errors.New(complaint(string(said), j.chart.Values))
}

// output keeps the end of what Helm says.
type output []byte

func (o *output) Write(p []byte) (int, error) {
	const kept = 256 << 10
	*o = append(*o, p...)
	*o = (*o)[max(len(*o)-kept, 0):]
	return len(p), nil
}

// failureStart also finds why a repository could not be read, which comes before the error.
var failureStart = regexp.MustCompile(`(?ms)^\.\.\.Unable to get an update[^\n]*\n(.*?)^Error: |^Error: (.*)`)

// complaint returns Helm's error on one line. Templates, schemas and the API server all quote values, so it hides those.
func complaint(said string, values config.Secret) string {
	if match := failureStart.FindStringSubmatch(said); match != nil {
		said = match[1] + match[2]
	}
	var secrets []string
	seed.EachValue(values, func(_, text string) {
		if len(text) >= shortestHidden {
			secrets = append(secrets, text, base64.StdEncoding.EncodeToString([]byte(text)))
		}
	})
	return strings.Join(strings.Fields(redact.New(secrets...).Text(said)), " ")
}
