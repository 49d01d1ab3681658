# The shop's alerts. They name the place where users feel the trouble, as real ones do, and not its cause.
groups:
  - name: shop
    rules:
      - alert: HighErrorRate
        expr: |
          sum by (k8s_namespace_name, service_name, span_name) (rate(traces_span_metrics_calls_total{
            service_name="frontend-proxy", span_kind="SPAN_KIND_SERVER", status_code="STATUS_CODE_ERROR"}[30s]))
          / sum by (k8s_namespace_name, service_name, span_name) (rate(traces_span_metrics_calls_total{
            service_name="frontend-proxy", span_kind="SPAN_KIND_SERVER"}[30s]))
          > 0.05
        for: 10s
        labels: &where
          namespace: "{{ $labels.k8s_namespace_name }}"
          service: "{{ $labels.service_name }}"
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.span_name }} requests fail"
      - record: route:latency:mean30s
        expr: |
          sum by (k8s_namespace_name, service_name, span_name) (rate(traces_span_metrics_duration_milliseconds_sum{
            service_name="frontend-proxy", span_kind="SPAN_KIND_SERVER"}[30s]))
          / sum by (k8s_namespace_name, service_name, span_name) (rate(traces_span_metrics_duration_milliseconds_count{
            service_name="frontend-proxy", span_kind="SPAN_KIND_SERVER"}[30s]))
      - alert: HighLatency
        expr: route:latency:mean30s > 800 or route:latency:mean30s{span_name!="POST /api/checkout"} > 120
        for: 10s
        labels: *where
        annotations:
          summary: '{{ $labels.span_name }} takes {{ $value | printf "%.0f" }} ms on average'
      - alert: MemoryNearLimit
        expr: |
          max by (namespace, pod) (container_memory_working_set_bytes{namespace=~"shop-.+", container!=""}
            / (container_spec_memory_limit_bytes > 0))
          > 0.6
        for: 10s
        annotations:
          summary: "{{ $labels.pod }} uses {{ $value | humanizePercentage }} of its memory limit"
