# It is not the default class, which would be written into new Ingresses that are meant for another controller.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: "{{.Class}}"}
spec: {controller: "{{.Controller}}"}
---
# Who may edit a namespace may make routes, as they may Ingresses. A Gateway can take an address, and is the administrator's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeinit:edit-routes
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, referencegrants]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeinit:view-routes
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, httproutes, referencegrants]
    verbs: [get, list, watch]
