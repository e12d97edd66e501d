image: trainer:1
store: s3://results
storage-secret: store
