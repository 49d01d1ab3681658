apiVersion: batch/v1
kind: Job
metadata: {name: "${NAME}"}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: ${NAME}
          image: registry.example/shop/tools:1.4.0
          command: ${COMMAND}
          env:
            - {name: PGHOST, valueFrom: {configMapKeyRef: {name: shop, key: DB_HOST}}}
            - {name: PGDATABASE, value: shop}
            - {name: PGUSER, value: reporting}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: shop, key: reporting}}}
            - {name: PGAPPNAME, value: "${NAME}"}
