apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../worker]
namePrefix: feature-extractor-
labels:
  - pairs: { app.kubernetes.io/name: feature-extractor }
    includeSelectors: true
