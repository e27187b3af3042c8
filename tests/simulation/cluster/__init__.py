"""Kubernetes and Ray, in memory."""
