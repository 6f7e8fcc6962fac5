"""Twenty Sinkhorn iterations between two point clouds, in OTT."""

import jax.numpy as jnp
import numpy as np
from ott.geometry import pointcloud
from ott.solvers import linear


def workload():
    def transport(source, target):
        source = source / jnp.linalg.norm(source, axis=1, keepdims=True)
        target = target / jnp.linalg.norm(target, axis=1, keepdims=True)
        geometry = pointcloud.PointCloud(source, target, epsilon=0.1)
        return linear.solve(geometry, min_iterations=20, max_iterations=20).reg_ot_cost

    return transport, tuple(np.random.default_rng(0).standard_normal((2, 500, 8), np.float32))
