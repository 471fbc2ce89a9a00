apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-settings
  namespace: flux-system
data:
  version: "@VERSION@"
  behaviour: "@BEHAVIOUR@"
  image: "@IMAGE@"
