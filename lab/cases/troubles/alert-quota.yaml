answer: the quota on pods is used up, most of it by crawler.
symptom: Namespace quota is fully used.
alert: {alertname: KubeQuotaFullyUsed, resourcequota: team, resource: pods}
culprit: alert-quota
faults: [PodQuotaExceeded]
mentions: [crawler]
objects:
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {pods: 2}}}
- {name: crawler, spec: {replicas: 2}}
