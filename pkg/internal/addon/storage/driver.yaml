apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: "{{.Driver}}"}
spec:
  attachRequired: false
  fsGroupPolicy: File
  # With Ephemeral, a pod could name a volume without a claim.
  volumeLifecycleModes: [Persistent]
