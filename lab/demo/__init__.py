"""The demo: a small shop of real processes beside a real control plane, on a node whose kubelet is played."""
