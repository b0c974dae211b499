apiVersion: v1
kind: Namespace
metadata:
  name: dask-frf
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# A scheduler runs the code of anyone who reaches it, so only this namespace and the operator's may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: private
  namespace: dask-frf
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
