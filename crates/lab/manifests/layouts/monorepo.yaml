# Each Kustomization reads an artifact of its own, so a commit runs only those whose files it changes.
apiVersion: source.extensions.fluxcd.io/v1beta1
kind: ArtifactGenerator
metadata:
  name: fleet
  namespace: flux-system
spec:
  sources:
    - {alias: fleet, kind: GitRepository, name: flux-system}
  artifacts:
    - name: infrastructure
      copy:
        - {from: "@fleet/infrastructure/**", to: "@artifact/"}
    - name: apps
      copy:
        - {from: "@fleet/apps/**", to: "@artifact/"}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: infrastructure
  namespace: flux-system
spec:
  sourceRef: {kind: ExternalArtifact, name: infrastructure}
  path: ./
  prune: true
  interval: 1h
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: apps
  namespace: flux-system
spec:
  sourceRef: {kind: ExternalArtifact, name: apps}
  path: ./
  prune: true
  interval: 1h
  dependsOn:
    - name: infrastructure
  wait: true
  timeout: 30s
