# A commit changes only this ConfigMap, which starts no run of the HelmRelease.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-values
  namespace: shop
data:
  values.yaml: |
    version: "@VERSION@"
    behaviour: "@BEHAVIOUR@"
    image: "@IMAGE@"
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: shop
  namespace: shop
spec:
  interval: 1h
  timeout: 20s
  chart:
    spec:
      chart: ./charts/shop
      sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  valuesFrom:
    - {kind: ConfigMap, name: shop-values}
