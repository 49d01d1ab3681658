image:
  # No image is published. Build it from the Dockerfile, and load it into your nodes or name your registry here.
  repository: inquest
  tag: ""  # The chart's appVersion if empty.
  digest: ""  # Takes the place of the tag.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Replicas share the work through the API server. From two on, the chart adds a PodDisruptionBudget.
replicas: 1

# The namespaces to serve, beside the release's own. If empty, all.
namespaces: []

# Inquest's settings file, as in docs/settings.md. Keep credentials out of it: see `secrets` and `env`.
settings: {}
#  prometheus: {url: "http://prometheus-operated.monitoring:9090"}
#  jaeger: {url: "http://jaeger-query.tracing:16686"}
#  loki: {url: "http://loki-gateway.loki"}
#  model: {name: "openai:my-model", baseUrl: "http://vllm.models:8000/v1"}

# Secrets to mount, each at /etc/inquest/secrets/NAME, for settings that take a file: tokens, passwords, CAs, keys.
secrets: []
# Environment variables as in a pod, for credentials that have no file setting, such as INQUEST_MODEL__API_KEY.
env: []
# ConfigMaps whose keys are your own runbooks, in Markdown.
runbooks: []

webhook:
  # A Secret of yours with the bearer token. If empty, the chart makes one, and keeps it through upgrades.
  # Set it where the chart is rendered with no access to the cluster, as by Argo CD.
  existingSecret: ""
  key: token

rbac:
  create: true
  # With `namespaces` set, also read what lies outside them: nodes, volumes and the control plane's health.
  # Turned off, Inquest lists those as gaps.
  clusterReads: true
  # Let Kubernetes' view, edit and admin roles cover Investigations.
  aggregate: true

serviceAccount:
  create: true
  name: ""
  annotations: {}

resources:
  requests: {cpu: 100m, memory: 384Mi}
  limits: {memory: 1Gi}

networkPolicy:
  enabled: false
  # Who may reach the webhook and the metrics, as a NetworkPolicy's `from`. By default, any pod in the cluster.
  from:
    - namespaceSelector: {}
  # If set, the only connections that Inquest may open. Allow DNS, the API server, your sources and your model.
  egress: []

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s

# Alerts about Inquest itself.
prometheusRule:
  enabled: false
  labels: {}

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
