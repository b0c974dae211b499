# One fit, on a cluster of its own that the operator removes afterwards, whether it succeeds or fails.
# To continue a failed fit from its finished trees: kubectl replace --force --cascade=foreground -f job.yaml
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: train
  namespace: dask-frf
spec:
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          automountServiceAccountToken: false
          securityContext: &user
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: worker
              image: dask-frf:0.1.0
              args:
                - dask
                - worker
                - $(DASK_SCHEDULER_ADDRESS)
                - --name=$(DASK_WORKER_NAME)
                - --host=$(POD_IP)
                - --dashboard-address=127.0.0.1:0
                - --nthreads=4
                - --memory-limit=15GiB  # under the pod's, so that Dask acts before the kernel does
              env: &address
                - name: POD_IP
                  valueFrom: {fieldRef: {fieldPath: status.podIP}}
              envFrom:
                - secretRef: {name: dask-frf-storage}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {memory: 16Gi}
              securityContext: &confined
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: tmp, emptyDir: {sizeLimit: 20Gi}}
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          containers:
            - name: scheduler
              image: dask-frf:0.1.0
              args:
                - dask
                - scheduler
                - --host=$(POD_IP)
                - --port=8786
                - --dashboard-address=0.0.0.0:8787  # the operator uses the pod's address, and port-forward its loopback
              env: *address
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              securityContext: *confined
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: train
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  job:
    spec:
      restartPolicy: Never  # a pod that restarts never fails, so the operator would never remove its cluster
      activeDeadlineSeconds: 86400  # ends a pod that cannot start or has lost all its workers; raise it for a longer fit
      automountServiceAccountToken: false
      securityContext: *user
      containers:
        - name: job
          image: dask-frf:0.1.0
          args:
            - dask-frf
            - train
            - s3://forests/train.parquet
            - --target=label
            - --task=classification
            - --trees=100
            - --seed=0
            - --model=s3://forests/model
            - --work-dir=s3://forests/work
            - --scheduler=$(DASK_SCHEDULER_ADDRESS)
            - --wait-for-workers=4  # as many as there are replicas
            - --wait-timeout=900
          envFrom:
            - secretRef: {name: dask-frf-storage}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext: *confined
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
