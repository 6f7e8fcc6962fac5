from hloprobe.platforms.base import Platform

# A chip takes one process, and with no chip so does libtpu's lock file.
TPU = Platform("tpu", one_process=True)
