# The first rule that matches counts. No level is above Metadata, so no object's content leaves the API server.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  # These only carry out what somebody else has asked for, and some never rest.
  - level: None
    userGroups: [system:nodes]
  - level: None
    users:
      - nodeinit:addons
      - nodeinit:leader
      - system:apiserver
      - system:kube-controller-manager
      - system:kube-proxy
      - system:kube-scheduler
      - system:serviceaccount:kube-system:cronjob-controller
      - system:serviceaccount:kube-system:daemon-set-controller
      - system:serviceaccount:kube-system:deployment-controller
      - system:serviceaccount:kube-system:endpoint-controller
      - system:serviceaccount:kube-system:endpointslice-controller
      - system:serviceaccount:kube-system:generic-garbage-collector
      - system:serviceaccount:kube-system:job-controller
      - system:serviceaccount:kube-system:namespace-controller
      - system:serviceaccount:kube-system:node-controller
      - system:serviceaccount:kube-system:persistent-volume-binder
      - system:serviceaccount:kube-system:pod-garbage-collector
      - system:serviceaccount:kube-system:replicaset-controller
      - system:serviceaccount:kube-system:root-ca-cert-publisher
      - system:serviceaccount:kube-system:service-account-controller
      - system:serviceaccount:kube-system:statefulset-controller
  # Heartbeats, reports and questions change nothing.
  - level: None
    resources:
      - {group: "", resources: [events]}
      - {group: events.k8s.io}
      - {group: coordination.k8s.io}
      - {group: authentication.k8s.io}
      - {group: authorization.k8s.io}
  - level: None
    userGroups: [system:serviceaccounts]
    resources:
      - {group: "", resources: ["*/status"]}
      - {group: apps, resources: ["*/status"]}
      - {group: autoscaling, resources: ["*/status"]}
      - {group: batch, resources: ["*/status"]}
      - {group: policy, resources: ["*/status"]}
  - level: Metadata
    userGroups: [system:authenticated]
    verbs: [create, update, patch, delete, deletecollection]
  # A shell is opened with a GET too.
  - level: Metadata
    userGroups: [system:authenticated]
    resources:
      - {group: "", resources: [pods/exec, pods/attach, pods/portforward]}
  # After a theft, this says which Secrets a person has read. Workloads read theirs all the time.
  - level: None
    userGroups: [system:serviceaccounts]
  - level: Metadata
    userGroups: [system:authenticated]
    resources:
      - {group: "", resources: [secrets]}
