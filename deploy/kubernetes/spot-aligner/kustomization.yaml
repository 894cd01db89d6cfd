apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../worker]
namePrefix: spot-aligner-
labels:
  - pairs: { app.kubernetes.io/name: spot-aligner }
    includeSelectors: true
