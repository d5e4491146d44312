apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: "@TOKEN@"}]
certificateKey: "@KEY@"
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: "@VERSION@"
controlPlaneEndpoint: "@VIP@:6443"
networking: {podSubnet: 10.244.0.0/16}
---
# A container may not change these on its host.
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
oomScoreAdj: 0
conntrack: {maxPerCore: 0}
