"""One step of 256 three-jointed arms under a feedback law, in MuJoCo's MJX."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

LINK = '<body pos="0 0 .3"><joint name="j{}" axis="{}"/><geom type="capsule" size=".04" fromto="0 0 0 0 0 .3"/>'
ARM = f"""<mujoco><option iterations="1" ls_iterations="4"><flag contact="disable"/></option>
<worldbody>{LINK.format(0, "1 0 0")}{LINK.format(1, "0 1 0")}{LINK.format(2, "1 0 0")}</body></body></body></worldbody>
<actuator><motor joint="j0"/><motor joint="j1"/><motor joint="j2"/></actuator></mujoco>"""


def workload():
    model = mjx.put_model(mujoco.MjModel.from_xml_string(ARM))
    rest = mjx.make_data(model)

    def step(position, velocity):
        torque = jnp.tanh(-2 * position - 0.3 * velocity)
        data = mjx.step(model, rest.replace(qpos=position, qvel=velocity, ctrl=torque))
        return data.qpos, data.qvel

    return jax.vmap(step), tuple(np.random.default_rng(0).standard_normal((2, 256, 3), np.float32))
