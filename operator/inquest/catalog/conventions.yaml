# How instrumentation counts requests. An entry has the fields of `prometheus.conventions` in docs/settings.md.
#
# Where several describe one service, the first wins. RPC comes before HTTP, because an RPC server's HTTP port mostly
# serves probes. Meshes and ingresses come last, because they see only the requests that pass through them.

shared:
  - &spans
    counter: traces_span_metrics_calls_total
    histogram: traces_span_metrics_duration_milliseconds
    unit: 0.001
    served: span_kind=~"SPAN_KIND_SERVER|SPAN_KIND_CONSUMER"
    failed:
      - status_code="STATUS_CODE_ERROR",http_response_status_code!~"4..",http_status_code!~"4.."
      - otel_status_code="ERROR",http_response_status_code!~"4..",http_status_code!~"4.."
    rejected:
      - &rejected http_response_status_code=~"401|403|404|429"
      - &older_rejected http_status_code=~"401|403|404|429"
      - &rejected_grpc_number rpc_grpc_status_code=~"5|7|8|16"
    service_labels: [service_name, exported_service, service]
    route_labels: [http_route, span_name, operation]
    namespace_labels: [k8s_namespace_name, exported_namespace, service_namespace, namespace, kubernetes_namespace]
    namespace_fix: Add k8s.namespace.name to the spanmetrics connector's dimensions
    relayed: true
  - &client_spans
    <<: *spans
    served: span_kind=~"SPAN_KIND_CLIENT|SPAN_KIND_PRODUCER"
    peer_labels: [service_peer_name, peer_service, server_address, net_peer_name]
  - &tempo
    counter: traces_spanmetrics_calls_total
    histogram: traces_spanmetrics_latency
    unit: 1
    namespace_fix: Add k8s.namespace.name to Tempo's metrics_generator.processor.span_metrics.dimensions
  # A pod tells its workload exactly, while several workloads may share an `app` or a `job`.
  - &scraped
    service_labels: [service_name, pod, service, app, app_kubernetes_io_name, application, job]
  - &otel
    service_labels: [service_name, exported_job, k8s_deployment_name, pod, app, app_kubernetes_io_name, job]
    namespace_fix: Add k8s.namespace.name to otlp.promote_resource_attributes in Prometheus's configuration
  # A gRPC call fails with these codes only. The others are the caller's fault.
  - &otel_rpc
    <<: *otel
    failed: ['rpc_response_status_code=~"(?i)unknown|deadline_?exceeded|unimplemented|internal|unavailable|data_?loss"']
    rejected: ['rpc_response_status_code=~"(?i)not_?found|permission_?denied|resource_?exhausted|unauthenticated"']
    served: rpc_method!~"grpc.health.*"
  - &older_otel_rpc
    <<: *otel
    unit: 0.001
    failed: ['rpc_grpc_status_code=~"2|4|12|13|14|15"']
    rejected: [*rejected_grpc_number]
    served: rpc_service!="grpc.health.v1.Health"
  - &status
    failed: ['status=~"5.."']
    rejected: ['status=~"401|403|404|429"']
  - &micrometer
    <<: [*scraped, *status]
    failed: ['status=~"5.."', outcome="SERVER_ERROR"]
    route_labels: [uri]
  - &micrometer_client
    <<: [*scraped, *status]
    failed: ['status=~"5..|IO_ERROR|CLIENT_ERROR"']
    peer_labels: [client_name, clientName]
  - &istio
    counter: istio_requests_total
    histogram: istio_request_duration_milliseconds
    unit: 0.001
    failed: ['response_code=~"5..|0"']
    also_failed: ['grpc_response_status=~"2|4|12|13|14|15",response_code="200"']
    rejected: ['response_code=~"401|403|404|429"', 'grpc_response_status=~"5|7|8|16",response_code="200"']
    service_labels: [destination_workload]
    namespace_labels: [destination_workload_namespace]
  - &istio_client
    <<: *istio
    service_labels: [source_workload]
    namespace_labels: [source_workload_namespace]
    peer_labels: [destination_service, destination_service_name]
    peer_namespace_label: destination_service_namespace
  - &linkerd
    counter: response_total
    histogram: response_latency_ms
    unit: 0.001
    failed: [classification="failure"]
    rejected: ['status_code=~"401|403|404|429"']
    service_labels: [pod, deployment]

servers:
  - {<<: *spans, name: span metrics}
  - {<<: *spans, name: span metrics in seconds, histogram: traces_span_metrics_duration_seconds, unit: 1}
  - {<<: *spans, name: older span metrics, counter: calls_total, histogram: duration_milliseconds}
  - {<<: *spans, name: span metrics processor, counter: calls_total, histogram: latency}
  - {<<: [*tempo, *spans], name: Tempo span metrics}
  - {<<: *otel_rpc, name: OpenTelemetry RPC, histogram: rpc_server_call_duration_seconds, route_labels: [rpc_method]}
  - <<: *older_otel_rpc
    name: older OpenTelemetry RPC
    histogram: rpc_server_duration_milliseconds
    route_labels: [rpc_method]
  - <<: *scraped
    name: gRPC
    counter: grpc_server_handled_total
    histogram: grpc_server_handling_seconds
    served: grpc_service!="grpc.health.v1.Health",grpc_type!~"server_stream|bidi_stream"
    failed: ['grpc_code=~"(?i)unknown|deadline_?exceeded|unimplemented|internal|unavailable|data_?loss"']
    rejected: ['grpc_code=~"(?i)not_?found|permission_?denied|resource_?exhausted|unauthenticated"']
    route_labels: [grpc_method]
  - <<: *otel
    name: OpenTelemetry HTTP
    histogram: http_server_request_duration_seconds
    failed: ['http_response_status_code=~"5.."']
    rejected: [*rejected]
    route_labels: [http_route]
  - <<: *otel
    name: older OpenTelemetry HTTP
    histogram: http_server_duration_milliseconds
    unit: 0.001
    failed: ['http_status_code=~"5.."']
    rejected: [*older_rejected]
    route_labels: [http_route, http_target]
  - {<<: *micrometer, name: Micrometer, histogram: http_server_requests_seconds}
  - {<<: [*otel, *micrometer], name: Micrometer over OTLP, histogram: http_server_requests_milliseconds, unit: 0.001}
  - <<: [*scraped, *status]
    name: Flask
    histogram: flask_http_request_duration_seconds
    route_labels: [url_rule, path, exported_endpoint]
  - <<: [*scraped, *status]
    name: Django
    counter: django_http_responses_total_by_status_view_method_total
    histogram: django_http_requests_latency_seconds_by_view_method
    served: view!="prometheus-django-metrics"
    route_labels: [view]
  - <<: *scraped
    name: Starlette
    histogram: starlette_request_duration_seconds
    failed: ['status_code=~"5.."']
    rejected: ['status_code=~"401|403|404|429"']
    route_labels: [path]
  # prometheus-fastapi-instrumentator, whose statuses are 2xx, 4xx and 5xx. Many hand-written metrics look the same.
  - &plain
    <<: *scraped
    name: FastAPI and plain HTTP
    counter: http_requests_total
    histogram: http_request_duration_seconds
    failed: ['status=~"5.."', 'status_code=~"5.."', 'code=~"5.."']
    route_labels: [route, handler, path]
  # express-prom-bundle, and prom-client's own example.
  - <<: *plain
    name: Express and plain HTTP
    counter: null
    rejected: ['status_code=~"401|403|404|429"', 'code=~"401|403|404|429"']
  - {<<: *istio, name: Istio, served: reporter="destination"}
  - {<<: *istio, name: Istio waypoint, served: reporter="waypoint"}
  - {<<: *linkerd, name: Linkerd, served: 'direction="inbound",target_port!="4191"'}
  - <<: *status
    name: ingress-nginx
    counter: nginx_ingress_controller_requests
    histogram: nginx_ingress_controller_request_duration_seconds
    service_labels: [exported_service, service]
    route_labels: [path]

# Calls as the client sees them. Each has `peer_labels`.
clients:
  - {<<: *client_spans, name: client span metrics}
  - {<<: *client_spans, name: client span metrics in seconds, histogram: traces_span_metrics_duration_seconds, unit: 1}
  - {<<: [*tempo, *client_spans], name: Tempo client span metrics}
  - <<: *otel_rpc
    name: OpenTelemetry RPC client
    histogram: rpc_client_call_duration_seconds
    peer_labels: [server_address]
  - <<: *older_otel_rpc
    name: older OpenTelemetry RPC client
    histogram: rpc_client_duration_milliseconds
    peer_labels: [server_address, net_peer_name]
  - <<: *otel
    name: OpenTelemetry HTTP client
    histogram: http_client_request_duration_seconds
    failed: ['http_response_status_code=~"5..|"']  # No status means no answer.
    also_failed: ['error_type!="",http_response_status_code=""']
    rejected: [*rejected]
    peer_labels: [server_address]
  - <<: *otel
    name: older OpenTelemetry HTTP client
    histogram: http_client_duration_milliseconds
    unit: 0.001
    failed: ['http_status_code=~"5..|"']
    rejected: [*older_rejected]
    peer_labels: [net_peer_name, http_host]
  - <<: *otel
    name: OpenTelemetry database client
    histogram: db_client_operation_duration_seconds
    also_failed: ['error_type!=""']
    peer_labels: [server_address]
  - {<<: *micrometer_client, name: Micrometer client, histogram: http_client_requests_seconds}
  - <<: [*otel, *micrometer_client]
    name: Micrometer client over OTLP
    histogram: http_client_requests_milliseconds
    unit: 0.001
  - {<<: *istio_client, name: Istio client, served: reporter="source"}
  - {<<: *istio_client, name: Istio waypoint client, served: reporter="waypoint"}
  - <<: *linkerd
    name: Linkerd client
    served: direction="outbound"
    peer_labels: [dst_service, authority]
    peer_namespace_label: dst_namespace
  - name: service graph
    counter: traces_service_graph_request_total
    failed_counter: traces_service_graph_request_failed_total
    histogram: traces_service_graph_request_client_seconds
    service_labels: [client]
    namespace_labels: [client_k8s_namespace_name, client_service_namespace]
    peer_labels: [server]
    peer_namespace_label: server_k8s_namespace_name
    namespace_fix: >-
      Add k8s.namespace.name to the service graph's dimensions, and in Tempo turn on
      metrics_generator.processor.service_graphs.enable_client_server_prefix
    relayed: true
