apiVersion: v1
kind: Service
metadata: {{- include "inquest.metadata" . | nindent 2 }}
spec:
  selector: {{- include "inquest.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "inquest.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "inquest.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - from: {{ toJson .Values.networkPolicy.from }}
      ports: [{port: 8080}]
  {{- with .Values.networkPolicy.egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
