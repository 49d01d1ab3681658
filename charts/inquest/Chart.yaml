apiVersion: v2
name: inquest
description: Finds an incident's root cause and proves it on data it has not seen.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
