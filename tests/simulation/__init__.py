"""Real tasks and real keepers against an in-memory Kubernetes and Ray. See docs/testing.md."""
