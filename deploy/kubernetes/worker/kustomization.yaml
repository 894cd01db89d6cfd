# One stateless service with its autoscaler. Each sibling directory is an overlay of it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml]
