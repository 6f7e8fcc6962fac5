"""A branched Hodgkin-Huxley cell under a step current, in Jaxley."""

import jax.numpy as jnp
import jaxley as jx
from jaxley.channels import HH


def workload():
    cell = jx.Cell(jx.Branch(jx.Compartment(), ncomp=4), parents=[-1, 0, 0, 1, 1])
    cell.insert(HH())
    cell.branch(0).loc(0.0).stimulate(jx.step_current(1.0, 8.0, 0.02, 0.025, 10.0), verbose=False)
    cell.branch(4).loc(1.0).record(verbose=False)
    cell.make_trainable("HH_gNa", verbose=False)

    def simulate(parameters):
        voltage = jx.integrate(cell, params=parameters)
        return jnp.mean(voltage), jnp.std(voltage)

    return simulate, (cell.get_parameters(),)
