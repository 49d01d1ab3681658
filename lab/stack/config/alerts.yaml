# The stack's alerts. They name the place where the trouble is felt, as real ones do, and not its cause.
# `edge_*` is what a CDN in front of the site would count. It has no namespace label, so it tells Inquest nothing.
groups:
  - name: stack
    rules:
      - alert: HighErrorRate
        expr: |
          sum by (namespace) (rate(flask_http_request_total{status=~"5.."}[1m]))
          / sum by (namespace) (rate(flask_http_request_total[1m])) > 0.03
        for: 1m
        labels: {service: web}
        annotations: {summary: 5xx rate is high}
      - alert: ManyUnauthorized
        expr: |
          sum by (namespace) (rate(flask_http_request_total{status=~"401|403"}[1m]))
          / sum by (namespace) (rate(flask_http_request_total[1m])) > 0.03
        for: 1m
        labels: {service: web}
        annotations: {summary: many requests are refused}
      - alert: HighLatency
        expr: |
          sum by (namespace, url_rule) (rate(flask_http_request_duration_seconds_sum{url_rule!~"/checkout|/search"}[1m]))
          / sum by (namespace, url_rule) (rate(flask_http_request_duration_seconds_count[1m])) > 0.08
        for: 1m
        labels: {service: web}
        annotations: {summary: latency is high}
      - alert: SiteFailing
        expr: sum by (site) (rate(edge_failures_total[1m])) / sum by (site) (rate(edge_seconds_count[1m])) > 0.03
        for: 1m
        labels: &edge {namespace: "{{ $labels.site }}", service: nginx}
        annotations: {summary: 5xx rate is high}
      - alert: SiteSlow
        expr: sum by (site) (rate(edge_seconds_sum[1m])) / sum by (site) (rate(edge_seconds_count[1m])) > 0.25
        for: 1m
        labels: *edge
        annotations: {summary: latency is high}
      - alert: QueueGrowing
        expr: max by (namespace) (redis_key_size{key="celery"}) > 10
        for: 1m
        labels: {service: worker}
        annotations: {summary: the celery queue is growing}
      - alert: ConsumerLag
        expr: sum by (namespace) (kafka_consumergroup_lag{consumergroup="fulfilment"}) > 10
        for: 1m
        labels: {service: fulfilment}
        annotations: {summary: the lag of the consumer group is growing}
      # There is no kube-state-metrics here. A new pod that never answers a scrape stands in for its rule.
      - alert: RolloutStuck
        expr: max by (namespace, app, pod) (up{job="pods"}) == 0
        for: 1m
        labels: {service: "{{ $labels.app }}"}
        annotations: {summary: the rollout is stuck}
