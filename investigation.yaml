apiVersion: inquest.dev/v1alpha1
kind: Investigation
metadata:
  name: frontend-errors
  namespace: shop
spec:
  service: frontend
  symptom: adding to the cart fails
