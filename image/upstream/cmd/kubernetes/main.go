// Command kubernetes is every upstream Kubernetes program, and flannel, in one binary, chosen
// by the name that it is called under. They share most of their code, so one
// file is a third of the size of six and is in a node's page cache only once.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	_ "time/tzdata" // CronJobs name time zones that the image does not carry.

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"
	_ "k8s.io/component-base/metrics/prometheus/clientgo"
	_ "k8s.io/component-base/metrics/prometheus/version"
	kubectl "k8s.io/kubectl/pkg/cmd"
	kubectlutil "k8s.io/kubectl/pkg/cmd/util"
	controllermanager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	proxy "k8s.io/kubernetes/cmd/kube-proxy/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
	kubelet "k8s.io/kubernetes/cmd/kubelet/app"

	"github.com/nodeinit/nodeinit/image/upstream/cmd/kubernetes/flanneld"
	"github.com/nodeinit/nodeinit/image/upstream/internal/gctune"
	"github.com/nodeinit/nodeinit/image/upstream/internal/revoked"
)

var servers = map[string]func() *cobra.Command{
	"kube-apiserver":          newAPIServerCommand,
	"kube-controller-manager": controllermanager.NewControllerManagerCommand,
	"kube-scheduler":          func() *cobra.Command { return scheduler.NewSchedulerCommand() },
	"kube-proxy":              proxy.NewProxyCommand,
	"kube-network-policies":   newNetworkPoliciesCommand,
	"metrics-server":          newMetricsServerCommand,
	"kubelet":                 func() *cobra.Command { return kubelet.NewKubeletCommand(context.Background()) },
}

func main() {
	name := filepath.Base(os.Args[0])
	if name == "kubectl" {
		// kubectl words its own errors and passes on the exit status of `exec`.
		kubectlutil.CheckErr(cli.RunNoErrOutput(kubectl.NewDefaultKubectlCommand()))
		return
	}
	gctune.Start()
	if name == "flanneld" {
		flanneld.Main()
		return
	}
	revoked.OnNode.Enforce()
	newCommand, known := servers[name]
	if !known {
		fmt.Fprintf(os.Stderr, "%s is not a Kubernetes program: call this file through a link such as kubelet or kubectl\n", name)
		os.Exit(2)
	}
	os.Exit(cli.Run(newCommand()))
}
