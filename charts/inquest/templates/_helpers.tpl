{{- define "inquest.name" -}}
{{- ternary .Release.Name (printf "%s-inquest" .Release.Name) (contains "inquest" .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the release's namespace, where releases of the same name would collide. */}}
{{- define "inquest.globalName" -}}
{{ include "inquest.name" . }}:{{ .Release.Namespace }}
{{- end -}}

{{- define "inquest.selector" -}}
app.kubernetes.io/name: inquest
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "inquest.labels" -}}
{{ include "inquest.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "inquest.metadata" -}}
name: {{ include "inquest.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "inquest.labels" . | nindent 2 }}
{{- end -}}

{{- define "inquest.account" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "inquest.name" .) }}
{{- else -}}
{{ required "serviceAccount.name is needed when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end -}}
{{- end -}}

{{- define "inquest.tokenSecret" -}}
{{ .Values.webhook.existingSecret | default (printf "%s-webhook" (include "inquest.name" .)) }}
{{- end -}}

{{/* The release's namespace is always served: alerts about nodes become Investigations there. */}}
{{- define "inquest.served" -}}
{{ append .Values.namespaces .Release.Namespace | uniq | toJson }}
{{- end -}}

{{- define "inquest.settings" -}}
{{- $settings := deepCopy .Values.settings -}}
{{- if dig "operator" "namespaces" nil $settings -}}
{{- fail "Set `namespaces`, not settings.operator.namespaces: the chart grants access by it." -}}
{{- end -}}
{{- if pick ($settings.webhook | default dict) "host" "port" "token" "tokenFile" "token_file" -}}
{{- fail "The chart sets the webhook's address and token. For a token of your own, set webhook.existingSecret." -}}
{{- end -}}
{{- $own := dict "webhook" (dict "token_file" "/etc/inquest/webhook/token") -}}
{{- if .Values.namespaces -}}
{{- $_ := set $own "operator" (dict "namespaces" (include "inquest.served" . | fromJsonArray)) -}}
{{- end -}}
{{- range .Values.runbooks -}}
{{- $_ := set $own "runbooks" (append ($own.runbooks | default list) (printf "/etc/inquest/runbooks/%s" .)) -}}
{{- end -}}
{{ merge $own $settings | toYaml }}
{{- end -}}
