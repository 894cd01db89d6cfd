apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../worker]
namePrefix: spray-predictor-
labels:
  - pairs: { app.kubernetes.io/name: spray-predictor }
    includeSelectors: true
