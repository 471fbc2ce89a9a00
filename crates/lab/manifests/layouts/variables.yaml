apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: infrastructure
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./infrastructure
  prune: true
  interval: 1h
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: settings
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./settings
  prune: true
  interval: 1h
---
# It does not depend on `settings`, so it can run before its variables have changed.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: apps
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./apps
  prune: true
  interval: 1h
  dependsOn:
    - name: infrastructure
  wait: true
  timeout: 30s
  postBuild:
    substituteFrom:
      - {kind: ConfigMap, name: shop-settings}
