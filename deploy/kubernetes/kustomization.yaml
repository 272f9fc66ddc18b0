apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [replicas.yaml, fitter.yaml, dask.yaml]
images:
  # The image that you built from the Dockerfile and pushed.
  - name: recserve
    newName: registry.example.com/recserve
    newTag: 0.1.0
configMapGenerator:
  - name: recserve
    literals:
      - RECSERVE_ARTEFACTS=s3://my-bucket/models
      - RECSERVE_DATA_LOCATIONS=s3://my-bucket/data
      - RECSERVE_DASK_SCHEDULER=tcp://recserve-dask:8786
      - RECSERVE_LOG_FORMAT=json
      - AWS_DEFAULT_REGION=us-east-1
      # For any S3 but Amazon's, add AWS_ENDPOINT_URL.
