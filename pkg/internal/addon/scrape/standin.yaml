apiVersion: apps/v1
kind: DaemonSet
metadata: {name: "{{.Name}}-metrics", namespace: kube-system}
spec:
  selector:
    matchLabels: {app: "{{.Name}}-metrics"}
  template:
    metadata:
      labels: {app: "{{.Name}}-metrics", "{{.Label}}": "{{.Name}}", nodeinit.internal/platform-affinity: disabled}
    spec:
      # The pod does nothing but lend its node's address to the Services that select it.
      hostNetwork: true
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: "{{.NodeLabel}}", operator: Exists}
                  {{- if eq .Label "component"}}
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
                  {{- end}}
                  - {key: nodeinit.internal/edge, operator: DoesNotExist}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: pause
          image: nodeinit.internal/pause:stable
          imagePullPolicy: Never
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
