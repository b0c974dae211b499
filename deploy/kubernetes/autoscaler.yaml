# A fit plans for the workers that it finds at its start, so keep a few.
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: forest
  namespace: dask-frf
spec:
  cluster: forest
  minimum: 4
  maximum: 32
