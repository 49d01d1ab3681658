{{- if not .Values.webhook.existingSecret }}
{{- $name := include "inquest.tokenSecret" . }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace $name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "inquest.labels" . | nindent 4 }}
data:
  {{ .Values.webhook.key | quote }}: {{ dig "data" .Values.webhook.key (randAlphaNum 40 | b64enc) $stored | quote }}
{{- end }}
