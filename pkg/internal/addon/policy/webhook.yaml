# An admission policy cannot do this. It would need NetworkPolicies and Nodes as parameters, and then every
# extension API server in the cluster lists those too, and never gets ready without the right to.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: "{{.Name}}"}
webhooks:
  # It is always there, since a pod may follow the first policy within milliseconds.
  - name: network-policy.nodeinit.internal
    {{- template "common" .}}
    failurePolicy: Ignore
    # The release before places by platform at any path, so during an upgrade no namespace that opted out may reach it.
    namespaceSelector:
      matchExpressions: [{key: "{{.OptOutLabel}}", operator: NotIn, values: ["{{.OptOut}}"]}]
  {{- with .AtRisk}}
  # Only here could a pod get to a node that ignores its policy, so only here does it wait while the webhook is down.
  - name: required.network-policy.nodeinit.internal
    {{- template "common" $}}
    failurePolicy: Fail
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{.}}}]
  {{- end}}
{{- define "common"}}
    clientConfig: {{.ClientConfig}}
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    # Another webhook may add a label.
    reinvocationPolicy: IfNeeded
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
    matchConditions:
      - name: has-a-network-of-its-own
        expression: "!object.spec.?hostNetwork.orValue(false) && !object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()"
{{- end}}
