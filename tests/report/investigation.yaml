apiVersion: inquest.dev/v1alpha1
kind: Investigation
metadata:
  creationTimestamp: '2026-05-26T01:20:08Z'
  name: frontend-errors
  namespace: shop
spec:
  service: frontend
  startedAt: '2026-05-26T01:20:07Z'
  symptom: error rate is high
status:
  answer: 'Confirmed: inventory (SelectorMatchesNoPods)'
  causes:
  - account: Service inventory selects no pods, so cart's calls to it are refused.
    chain: inventory (SelectorMatchesNoPods) → cart (errors 28%) → frontend (errors 21%)
    checks:
    - claim: Service inventory selects no pods
      observed: seen in Kubernetes at 2026-05-26T01:20:08Z
      passed: true
      query: kubectl -n shop describe service inventory
      threshold: present
      window: 2026-05-26T01:18:52Z/2026-05-26T01:20:08Z
    - claim: 'high after the cut too: calls to inventory that fail with no span from it'
      observed: 100% (110 of 110 spans), against 0% before the onset
      passed: true
      query: inquest query tests/recording/format-1 --held-back "select service, kind, operation, count(*) as spans, count(*)
        filter (error) as errors, round(median(duration), 4) as median_s, round(max(duration), 4) as max_s from spans
        where (service = 'cart' or peer = 'cart' or span_id in (select parent_id from spans where service = 'cart')) and
        time > '2026-05-26T01:20:38Z' and time <= '2026-05-26T01:22:37Z' group by all order by errors desc, spans desc"
      threshold: above 5.0%, at least 3 times, with a chance of luck under 0.012
      window: 2026-05-26T01:20:38Z/2026-05-26T01:22:37Z
    evidence:
    - calls to inventory that fail with no span from it rose from 0% to 93%
    - callers' log lines about not reaching inventory rose from 0 lines/min to 52 lines/min
    - inventory's requests fell from 0.767/s to 0/s
    fault: SelectorMatchesNoPods
    kind: Service
    name: inventory
    path:
    - inventory
    - cart
    - frontend
  phase: Confirmed
  reason: Verified
  summary: Service inventory selects no pods, so cart's calls to it are refused.
  suspects:
  - account: 'Service frontend fails requests: frontend''s error_ratio rose from 0.4% to 21%. Unproven: it showed only
      after the cut, so there is no later data to test it.'
    checks:
    - claim: 'high after the cut too: frontend''s error_ratio'
      observed: 21% (4 of 4 samples), against 0.4% before the onset
      passed: true
      query: inquest query tests/recording/format-1 --held-back "select time, metric, pod, value from metrics where coalesce(service,
        node) = 'frontend' and metric = 'error_ratio' and time > '2026-05-26T01:20:38Z' and time <= '2026-05-26T01:22:37Z'
        order by all"
      threshold: above 1.0%
      window: 2026-05-26T01:20:38Z/2026-05-26T01:22:37Z
    fault: Errors
    kind: Service
    name: frontend
  - account: 'cart''s error_ratio rose from 0% to 28%. Ruled out: that comes from inventory.'
    checks:
    - claim: 'high after the cut too: cart''s error_ratio'
      observed: 28% (4 of 4 samples), against 0% before the onset
      passed: true
      query: inquest query tests/recording/format-1 --held-back "select time, metric, pod, value from metrics where coalesce(service,
        node) = 'cart' and metric = 'error_ratio' and time > '2026-05-26T01:20:38Z' and time <= '2026-05-26T01:22:37Z'
        order by all"
      threshold: above 0.5%
      window: 2026-05-26T01:20:38Z/2026-05-26T01:22:37Z
    fault: Errors
    kind: Service
    name: cart
  timeline:
  - at: '2026-05-26T01:18:45Z'
    what: Onset
  - at: '2026-05-26T01:18:52Z'
    what: Service inventory was edited
  work:
    cut: '2026-05-26T01:20:38Z'
    onset: '2026-05-26T01:18:45Z'
    tests: 1
