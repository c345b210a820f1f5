# %% [markdown]
# # Should I thin?
#
# Thinning keeps every k-th state of a chain. If the observable is free and the chain reversible,
# that only throws information away (Geyer 1992). But suppose that a step costs 1 and an evaluation
# costs θ. Skipping evaluations then buys more steps, and at equal cost the variance of the mean
# falls by the factor (Owen 2017)
#
# $$\mathrm{Eff}(k) = \frac{1 + \theta}{k + \theta} \cdot \frac{\tau_1}{\tau_k},
# \qquad \tau_k = 1 + 2\sum_{l \ge 1} \rho_{kl}.$$
#
# ## When the correlations are known
#
# Take an AR(1) chain, whose correlation at lag l is ρˡ, with ρ = 0.99.

# %%
import matplotlib.pyplot as plt
import numpy as np

import jaxmc as mc

plt.rcParams["figure.figsize"] = (6, 3.2)

ks = np.arange(1, 3000)
_, axes = plt.subplots(1, 3, figsize=(9, 3), layout="constrained")
for ax, theta in zip(axes, [0, 1, 100], strict=True):
    best = mc.thinning.optimum(theta, rho=0.99)
    mc.plot.efficiency(ks, mc.thinning.efficiency(ks, theta, rho=0.99), chosen=best.k, ax=ax)
    ax.set(title=f"θ = {theta}: gain {best.gain:.3g}", xlabel="k", ylim=(0, None))
plt.show()

# %% [markdown]
# At θ = 0 no k beats 1. At θ = 1 thinning nearly doubles the efficiency, and at θ = 100 it is worth
# a computer 52 times as fast. The gain is never above 1 + θ, and a large one needs both a dear
# observable and a slow chain:

# %%
mc.thinning.tables(theta=[0.1, 10, 1000], rho=[0.1, 0.9, 0.999])

# %% [markdown]
# ## Is the formula right?
#
# `verify` steps real chains, and compares the variances of their means with and without thinning.
# Each prediction lies in its interval.

# %%
check = mc.thinning.verify(rho=[0.5, 0.9], theta=[1, 10, 100], precision=0.02)
check.plot()
plt.show()
check

# %% [markdown]
# ## When they must be measured
#
# Here is a gas of 64 soft discs. A step moves one disc, but the distance between the closest two
# needs every pair. We record that distance at each step, and ask for advice without naming a cost.

# %%
gas = mc.models.particles(64)
closest = gas.minimum_distance
pilot = mc.sample(gas, observe=closest, chains=1024, draws=600, burn=3000, seed=0)
pilot.autocovariance().plot()
plt.show()
print(mc.thinning.advise(pilot).verdict)

# %% [markdown]
# The correlation lasts for hundreds of steps, so thinning pays at almost any cost. How much it pays
# depends on θ, which belongs to the code and the machine, and so is timed. Your numbers will differ
# from here on.

# %%
theta = mc.thinning.measure_theta(gas, observe=closest, burn=500)
advice = mc.thinning.advise(pilot, theta)
advice.plot().set_title(f"θ = {theta:.3g}")
plt.show()
advice

# %% [markdown]
# The peak is broad, so k need not be exact. Two rules need no fitted curve. Spending half the time
# on the observable takes only θ, and keeps at least half of the best gain on any reversible chain
# with no negative eigenvalue. If τ is known too, `safest_k` has the best worst case.

# %%
rules = {
    "no thinning": 1,
    "half the time": mc.thinning.half_time_k(theta),
    "safest": mc.thinning.safest_k(theta, tau=advice.tau),
    "advised": advice.k,
}
for name, k in rules.items():
    print(f"{name:14} k = {k:<4} gain {advice.efficiency(k):.2f}")

# %% [markdown]
# ## In one call
#
# `mc.estimate` warms up, times the observable, chooses k and runs. Its gain is a prediction;
# `experiments/thinning_models.py` holds such predictions to the clock.

# %%
result = mc.estimate(gas, observe=closest, mcse=1e-4, seed=0)
result
