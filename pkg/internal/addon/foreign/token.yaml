apiVersion: v1
kind: Secret
metadata: {name: "bootstrap-token-{{.ID}}", namespace: kube-system}
type: bootstrap.kubernetes.io/token
stringData:
  description: From nodeinit join-command, for one machine.
  token-id: "{{.ID}}"
  token-secret: "{{.Key}}"
  expiration: "{{.Expires}}"
  auth-extra-groups: "{{.Group}}"
  usage-bootstrap-authentication: "true"
  usage-bootstrap-signing: "true"
