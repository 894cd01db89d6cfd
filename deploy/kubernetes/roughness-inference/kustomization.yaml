apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../worker]
namePrefix: roughness-inference-
labels:
  - pairs: { app.kubernetes.io/name: roughness-inference }
    includeSelectors: true
