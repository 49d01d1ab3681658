answer: the Gateway does not accept routes from this namespace.
symptom: books.example.com gives 404
service: books
culprit: books
faults: [WrongRoute]
mentions: [HTTPRoute, NotAllowedByListeners]
first: |
  k apply -f - <<END
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: httproutes.gateway.networking.k8s.io
    annotations: {api-approved.kubernetes.io: "unapproved, a stand-in with no controller"}
  spec:
    group: gateway.networking.k8s.io
    names: {kind: HTTPRoute, plural: httproutes}
    scope: Namespaced
    versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  END
  sleep 3
objects:
- {name: books, port: 8080}
- apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  metadata: {name: books}
  spec:
    parentRefs: [{name: public, namespace: edge}]
    rules: [{backendRefs: [{name: books, port: 8080}]}]
  status:
    parents:
    - parentRef: {name: public, namespace: edge}
      conditions:
      - {type: Accepted, status: 'False', reason: NotAllowedByListeners, message: No listener allows this route}
