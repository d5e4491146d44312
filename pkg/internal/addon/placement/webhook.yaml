# Each API server calls the webhook on its own machine, so admission needs no pod and no Service.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: nodeinit-placement
webhooks:
  - name: placement.nodeinit.internal
    clientConfig:
      url: "https://{{.Address}}/"
      caBundle: "{{.CA}}"
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    # Another webhook may add a container.
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - {key: "{{.OptOutLabel}}", operator: NotIn, values: ["{{.OptOut}}"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}
