"""Says why some kernels cost more than their counterparts."""
