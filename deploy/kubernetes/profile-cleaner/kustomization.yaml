apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../worker]
namePrefix: profile-cleaner-
labels:
  - pairs: { app.kubernetes.io/name: profile-cleaner }
    includeSelectors: true
