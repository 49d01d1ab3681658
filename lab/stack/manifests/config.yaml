apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data:
  CATALOG_URL: http://catalog:8000
  ORDERS_URL: http://orders:8000
  PAYMENTS_URL: https://api.payments.example
  DB_HOST: ${DB_HOST}
  CACHE_URL: redis://redis:6379/0
  BROKER_URL: redis://redis:6379/1
  GUNICORN_CMD_ARGS: --threads 8
  OTEL_TRACES_EXPORTER: ${TRACES}
  OTEL_METRICS_EXPORTER: none
  OTEL_LOGS_EXPORTER: none
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger.monitoring:4318
  OTEL_EXPORTER_OTLP_PROTOCOL: http/protobuf
  OTEL_EXPORTER_PROMETHEUS_HOST: 0.0.0.0
---
apiVersion: v1
kind: Secret
metadata: {name: shop}
stringData:
  orders: lab-orders-pw
  catalog: lab-catalog-pw
  reporting: lab-reporting-pw
  inventory: lab-inventory-pw
  api-key: lab-key-1
