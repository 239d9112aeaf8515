"""scikit-image. Its weight is the workload's: it minimises 0.5 |u - image|^2 + weight * TV(u)."""

from skimage.restoration import denoise_tv_chambolle

from benchmarks.workloads import Answer, Array


def tv_denoise(image: Array, weight: float, tol: float) -> Answer:
    """Take 1/tol steps. Its own `eps` stops either far too early or well after it is accurate."""
    return denoise_tv_chambolle(image, weight, eps=0, max_num_iter=round(1 / tol)).ravel(), 0.0
