# One cell's stateless services. Use a namespace for each cell; docs/deployment.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: burnish
resources:
  - feature-extractor
  - roughness-inference
  # Add the directory of any other stateless service that the cell runs.
configMapGenerator:
  - name: burnish
    files: [settings.toml]
images:
  - { name: burnish, newName: burnish, newTag: 0.3.0 } # Point newName at your registry.
