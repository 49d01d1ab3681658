{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "inquest.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "inquest.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "inquest.selector" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $own := printf "namespace=%q,job=%q" .Release.Namespace (include "inquest.name" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "inquest.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "inquest.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: inquest
      rules:
        - alert: InquestDown
          expr: absent(inquest_runs{ {{- $own -}} })
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: No replica of Inquest answers, so alerts are not investigated.
        - alert: InquestWebhookRejected
          expr: sum by (namespace, code) (increase(inquest_webhook_requests_total{ {{- $own }},code!~"2.."}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Inquest turns alerts away. With code 401, the sender has the wrong token.
        - alert: InquestRunsFailing
          expr: sum by (namespace) (increase(inquest_investigations_total{ {{- $own }},phase="Failed"}[30m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Investigations end as Failed. Their status says why.
        - alert: InquestBacklog
          expr: max by (namespace) (inquest_runs{ {{- $own }},state="queued"}) > 20
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Investigations wait for a worker. Add replicas, or raise operator.workers.
        - alert: InquestNotificationsFailing
          expr: sum by (namespace) (increase(inquest_notifications_total{ {{- $own }},outcome!="sent"}[15m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Verdicts do not reach a notification route.
        - alert: InquestWatchLagging
          expr: max by (namespace) (inquest_watch_lag_seconds{ {{- $own -}} }) > 60
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Inquest cannot keep up with the API server, so new Investigations start late.
{{- end }}
