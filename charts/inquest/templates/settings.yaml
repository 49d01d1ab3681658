apiVersion: v1
kind: ConfigMap
metadata: {{- include "inquest.metadata" . | nindent 2 }}
data:
  settings.yaml: | {{- include "inquest.settings" . | nindent 4 }}
