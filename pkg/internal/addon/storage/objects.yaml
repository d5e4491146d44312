apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local-path
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
    # For upstream's provisioner, if that takes the class over. In place of a missing hostPath volume, the kubelet would make an empty one.
    defaultVolumeType: local
provisioner: "{{.Provisioner}}"
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
allowVolumeExpansion: true
# Other nodes lack the daemon that makes the volume.
allowedTopologies: [{matchLabelExpressions: [{key: "{{.NativeLabel}}", values: ["true"]}]}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: "{{.Mirrored}}"}
provisioner: "{{.Mirrorer}}"
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
allowVolumeExpansion: true
allowedTopologies: [{matchLabelExpressions: [{key: "{{.NativeLabel}}", values: ["true"]}]}]
