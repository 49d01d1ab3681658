answer: the Ingress names a class that does not exist.
symptom: store.example.com gives 404 from outside
service: store
culprit: store
faults: [WrongRoute]
mentions: [nginx-public]
objects:
- {name: store, port: 8080}
- apiVersion: networking.k8s.io/v1
  kind: IngressClass
  metadata: {name: nginx}
  spec: {controller: k8s.io/ingress-nginx}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: store}
  spec:
    ingressClassName: nginx-public
    rules:
    - host: store.example.com
      http:
        paths:
        - path: /
          pathType: Prefix
          backend:
            service:
              name: store
              port: {number: 8080}
