apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Mi}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  type: LoadBalancer
  selector: {app: shop}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      nodeSelector: {kubernetes.io/hostname: "{{ .Values.node }}"}
      tolerations: [{key: shop, operator: Exists}]
      securityContext: {runAsUser: 1000, fsGroup: 1000}
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: nodeinit.internal/toolbox:stable
          command: [httpd, -f, -p, "8080", -h, /data]
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: "{{ .Release.Name }}"}
