package main

import (
	"github.com/spf13/cobra"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/kube-network-policies/pkg/networkpolicy"
)

// newNetworkPoliciesCommand runs upstream's controller on the host. Its own main works only in a pod.
func newNetworkPoliciesCommand() *cobra.Command {
	var kubeconfig string
	var config networkpolicy.Config
	cmd := &cobra.Command{Use: "kube-network-policies", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		access, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		if err != nil {
			return err
		}
		client, err := kubernetes.NewForConfig(access)
		if err != nil {
			return err
		}
		caches := informers.NewSharedInformerFactory(client, 0)
		core := caches.Core().V1()
		controller, err := networkpolicy.NewController(client, caches.Networking().V1().NetworkPolicies(), core.Namespaces(), core.Pods(), nil, nil, nil, nil, config)
		if err != nil {
			return err
		}
		ctx := genericserver.SetupSignalContext()
		caches.Start(ctx.Done())
		return controller.Run(ctx)
	}}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "the way to the Kubernetes API")
	cmd.Flags().StringVar(&config.NodeName, "node-name", "", "the name of this Node")
	cmd.Flags().BoolVar(&config.FailOpen, "fail-open", false, "let connections pass that cannot be judged")
	return cmd
}
