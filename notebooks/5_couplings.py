# %% [markdown]
# # Couplings, and whether a chain has mixed
#
# A histogram can show that a chain has *not* mixed. To show that it has, without knowing the
# stationary law, run two copies in such a way that they meet.
#
# ## The coupling lemma
#
# A coupling of two laws is a joint law with those margins. In every coupling P(X ≠ Y) is at least
# the total variation distance, and in the best one they are equal.

# %%
import jax
import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import jaxmc as mc

plt.rcParams["figure.figsize"] = (6, 3.2)

p, q = [0.2, 0.5, 0.3], [0.3, 0.4, 0.3]
print(f"distance               {mc.coupling.tv_distance(p, q):.2f}")
print(f"P(X ≠ Y), independent  {1 - mc.coupling.independent(p, q).trace():.2f}")
print(f"P(X ≠ Y), optimal      {1 - mc.coupling.optimal(p, q).trace():.2f}")

# %% [markdown]
# ## Two walks that meet
#
# Take a random walk on a standard normal in three dimensions. In a coupled pair each chain, seen
# alone, is that walk. Their proposals mirror each other, and coincide as often as they can.

# %%
walk = mc.random_walk(lambda x: -0.5 * x @ x, scale=1.4)
start = np.full(3, 10.0)

x, y = mc.sample(mc.coupling.pair(walk), (start, -start), chains=1, draws=120, seed=0).draws
_, ax = plt.subplots(layout="constrained")
ax.plot(x[0, :, 0], label="X")
ax.plot(y[0, :, 0], "--", label="Y")
ax.set(xlabel="steps", ylabel="first coordinate")
ax.legend()
plt.show()

# %% [markdown]
# Once they have met, they stay together.
#
# ## From meeting times to a bound
#
# Start both chains at the same point, but run X for L steps first. If L is long, X is nearly
# stationary, and Y is too by the time T at which it meets X. For any L (Biswas, Jacob and Vanetti
# 2019),
#
# $$d(t) \le \mathrm{E}\,\max\left(0, \left\lceil \frac{T - t}{L} \right\rceil\right).$$

# %%
above = mc.coupling.tv_upper_bound(walk, start, steps=100, chains=4096, seed=0)
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
above.meetings.plot(left).set_title(f"meeting times, with L = {above.lag}")
above.plot(right).set_title(f"mixed by step {above.mixing_time()}")
plt.show()

# %% [markdown]
# No pair meets until Y has walked in from the start, and then the share still apart falls quickly.
# On the right, the upper limit allows for having run only 4096 pairs. The step at which it crosses
# 1/(2e) is a burn-in that is long enough.
#
# ## From both sides
#
# Is that bound tight? The squared length of a stationary position is χ² with 3 degrees of freedom,
# so its histogram gives a lower limit. `bracket` puts the two together.


# %%
def length_squared(x):
    return x @ x


both = mc.coupling.bracket(
    walk, start, chains=4096, seed=0, statistic=length_squared, law=stats.chi2(3)
)
both.plot().legend(fontsize="small", loc="lower left")
plt.show()
both

# %% [markdown]
# The two ends are well within a factor of two.
#
# ## A mean with no burn-in bias
#
# The mean squared length is 3. An average over steps 51 to 100 is still too high, and more chains
# would only make it more confidently wrong. What a pair did before it met cancels the bias exactly
# (Jacob, O'Leary and Atchadé 2020).

# %%
plain = mc.sample(walk, start, observe=length_squared, chains=4096, burn=50, draws=50, seed=0)
fair = mc.coupling.unbiased(walk, start, observe=length_squared, chains=4096, seed=0)
print(f"steps 51 to 100  {plain.mean:.3f}, converged: {plain.converged}")
print(f"coupled pairs    {fair.mean:.3f} ± {fair.mcse:.3f}")

# %% [markdown]
# ## What no simulation can see
#
# This target has two modes, far apart. Pairs that start in one of them soon meet, and the bound
# declares them mixed, although half of the mass has never been visited.

# %%
two_modes = mc.random_walk(lambda x: -0.5 * (abs(x) - 10) ** 2, scale=2.0)
fooled = mc.coupling.tv_upper_bound(two_modes, 10.0, steps=50, chains=1024, seed=0)
print("mixed by step", fooled.mixing_time())

# %% [markdown]
# The remedy is a random start that spreads over everywhere the mass might be. Some pairs then
# straddle the modes, do not meet, and turn the false comfort into an error.


# %%
def scattered(key):
    return 20 * jax.random.normal(key)


try:
    mc.coupling.tv_upper_bound(two_modes, scattered, steps=50, chains=1024, seed=0, most_steps=5000)
except mc.errors.ConvergenceError as refusal:
    print(refusal)
