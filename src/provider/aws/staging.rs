//! Files in S3: packaged code going up, and templates coming down.
