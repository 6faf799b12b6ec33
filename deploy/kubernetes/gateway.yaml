# The Secret `pointsman` holds API_KEY, ADMIN_KEY, OPENAI_API_KEY, STORE_URI (s3://bucket/prefix), the AWS_ variables
# and, if limits are shared, REDIS_URL. Push the image of deploy/Dockerfile to your registry, and name it below.
apiVersion: apps/v1
kind: Deployment
metadata: {name: pointsman}
spec:
  selector: {matchLabels: {app: pointsman}}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    metadata:
      labels: {app: pointsman}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      terminationGracePeriodSeconds: 135
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: pointsman}}
      containers:
        - name: pointsman
          image: pointsman:0.1.0
          envFrom: [{secretRef: {name: pointsman}}]
          ports: [{name: api, containerPort: 8080}, {name: admin, containerPort: 9090}]
          livenessProbe: {httpGet: {path: /healthz, port: admin}, timeoutSeconds: 3}
          readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 2}
          resources: {requests: {cpu: "1", memory: 512Mi}, limits: {memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          # The whole folder, because a subPath mount never sees an edit.
          volumeMounts: [{name: config, mountPath: /etc/pointsman}, {name: scratch, mountPath: /tmp}]
      volumes: [{name: config, configMap: {name: pointsman}}, {name: scratch, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: pointsman}
spec:
  selector: {app: pointsman}
  ports: [{name: api, port: 80, targetPort: api}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: pointsman}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: pointsman}
  minReplicas: 2
  maxReplicas: 10
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: pointsman}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: pointsman}}
