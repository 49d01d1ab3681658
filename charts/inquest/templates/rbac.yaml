{{/* To investigate a namespace. */}}
{{- define "inquest.rules.read" }}
- apiGroups: [""]
  resources: [configmaps, events, limitranges, persistentvolumeclaims, pods, resourcequotas, serviceaccounts, services]
  verbs: [list]
- {apiGroups: [""], resources: [pods, pods/log], verbs: [get]}
- {apiGroups: [apps], resources: [controllerrevisions, daemonsets, deployments, replicasets, statefulsets], verbs: [list]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
- {apiGroups: [gateway.networking.k8s.io], resources: [gateways, grpcroutes, httproutes], verbs: [list]}
- {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [list]}
{{- end }}

{{/* To serve a namespace: all that Inquest writes there. */}}
{{- define "inquest.rules.serve" }}
{{- include "inquest.rules.read" . }}
- {apiGroups: [inquest.dev], resources: [investigations], verbs: [get, list, watch, create, delete]}
- {apiGroups: [inquest.dev], resources: [investigations/status], verbs: [update]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}

{{- define "inquest.rules.cluster" }}
- {apiGroups: [""], resources: [nodes, persistentvolumes], verbs: [list]}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
- {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
{{- end }}

{{- define "inquest.rules.control-plane" }}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [kube-controller-manager, kube-scheduler]
  verbs: [list]
{{- end }}

{{- define "inquest.rules.node-events" }}
- {apiGroups: [""], resources: [events], verbs: [list]}
{{- end }}

{{/* The count of a model's tokens for the day. RBAC cannot limit `create` to a name. */}}
{{- define "inquest.rules.tokens" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [inquest-model-tokens], verbs: [get, update]}
{{- end }}

{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "inquest.account" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "inquest.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- end }}

{{- if .Values.rbac.create }}
{{- /* Each grant is a set of rules and a namespace, or "" for the whole cluster. */}}
{{- $grants := list (list "tokens" .Release.Namespace) }}
{{- if .Values.namespaces }}
  {{- range include "inquest.served" . | fromJsonArray }}
    {{- $grants = append $grants (list "serve" .) }}
  {{- end }}
  {{- range .Values.settings.links }}
    {{- range . }}
      {{- $grants = append $grants (list "read" .) }}
    {{- end }}
  {{- end }}
  {{- if .Values.rbac.clusterReads }}
    {{- $grants = concat $grants (list (list "cluster" "") (list "control-plane" "kube-system") (list "node-events" "default")) }}
  {{- end }}
{{- else }}
  {{- $grants = concat $grants (list (list "serve" "") (list "cluster" "") (list "control-plane" "kube-system")) }}
{{- end }}

{{- range uniq $grants }}
{{- $name := printf "%s:%s" (include "inquest.globalName" $) (first .) }}
{{- $kind := ternary "ClusterRole" "Role" (empty (last .)) }}
{{- $metadata := dict "name" $name "labels" (include "inquest.labels" $ | fromYaml) }}
{{- with last . }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- include (printf "inquest.rules.%s" (first .)) $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "inquest.account" $ }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}

{{- /* An install that may read nothing outside its namespaces makes no object outside them either. */}}
{{- if and .Values.rbac.aggregate (or .Values.rbac.clusterReads (not .Values.namespaces)) }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "inquest.globalName" $ }}:{{ $role }}
  labels: {{- include "inquest.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [inquest.dev], resources: [investigations], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
{{- end }}
