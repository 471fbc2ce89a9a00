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
# The team's own source fetches the cell's branch. The root Kustomization supplies the variables.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: fleet
  namespace: team-shop
spec:
  url: ${url}/
  ref:
    branch: ${branch}
  secretRef: {name: git}
  interval: 1h
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: apps
  namespace: team-shop
spec:
  sourceRef: {kind: GitRepository, name: fleet}
  path: ./apps
  prune: true
  interval: 1h
  dependsOn:
    - {name: infrastructure, namespace: flux-system}
  wait: true
  timeout: 30s
