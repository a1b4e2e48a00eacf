"""Kubernetes Jobs, through the API server. See docs/sites/kubernetes.md."""

from glidepool.sites.kubernetes.adapter import Kubernetes
from glidepool.sites.kubernetes.manifests import KubernetesSettings

__all__ = ["ADAPTER", "Kubernetes", "KubernetesSettings"]

ADAPTER = Kubernetes
