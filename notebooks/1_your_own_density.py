# %% [markdown]
# # Your own density
#
# From a log density to a mean with an error bar, with one wrong turn on the way.
#
# The data are made up: five doses of a drug, ten patients at each, and the number who responded.
# The chance of a response is sigmoid(a + b·dose), and a and b have Normal(0, 5²) priors. What is
# the chance of a response at a dose of 2.5?

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import jaxmc as mc

plt.rcParams["figure.figsize"] = (6, 3.2)

dose = np.array([0.0, 1.0, 2.0, 3.0, 4.0])
responded = np.array([1, 2, 5, 8, 9])


def log_density(p):
    logit = p["a"] + p["b"] * dose
    log_likelihood = jnp.sum(responded * logit - 10 * jax.nn.softplus(logit))
    return log_likelihood - (p["a"] ** 2 + p["b"] ** 2) / 50


def chance(p):
    return jax.nn.sigmoid(p["a"] + p["b"] * 2.5)


# %% [markdown]
# Both functions take one position, here a dictionary. jaxmc does the batching.
#
# ## A first run
#
# We guess a step size, start 1024 chains at a poor point, and keep everything.

# %%
start = {"a": 5.0, "b": -3.0}
guess = mc.random_walk(log_density, scale=0.3)
first = mc.sample(guess, start, chains=1024, draws=1000, seed=0)
first

# %% [markdown]
# There are means but no error bars, and the notes say why: the draws include the chains' drift from
# their start. An error bar would have been tight, and around the wrong value. The trace shows the
# drift, with the part that `mc.stats.burn_in` would drop in grey.

# %%
burn = int(mc.stats.burn_in(first.draws["b"]))
mc.plot.trace(first.draws["b"], burn=burn).set_ylabel("b")
plt.show()

# %% [markdown]
# ## Let the walk tune itself
#
# With no `scale`, a warm-up brings the chains to the target, learns the size and shape of a good
# step, and then freezes it.

# %%
walk = mc.random_walk(log_density)
run = mc.sample(walk, start, chains=1024, draws=400, seed=0)
run

# %% [markdown]
# Now every check passes. The posterior is a narrow ridge, and the tuned steps run along it, so the
# chain forgets its past several times sooner than with our guess.

# %%
settled = mc.sample(guess, mc.per_chain(run.final), chains=1024, draws=400, seed=1)
_, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
left.plot(run.final["a"], run.final["b"], ".", markersize=2)
left.set(xlabel="a", ylabel="b", title="where the chains ended")
for name, each in {"scale 0.3": settled, "tuned": run}.items():
    mc.plot.autocorrelation(mc.stats.autocorrelation(each.draws["a"], lags=100), ax=right)
    right.lines[-2].set_label(name)
right.set_title("memory of a")
right.legend()
plt.show()

# %% [markdown]
# ## The mean, to a chosen precision
#
# `mc.estimate` does all of this in one call. It also measures what the observable costs, chooses
# how much to thin, and stops at the standard error that we ask for.

# %%
result = mc.estimate(walk, start, observe=chance, mcse=1e-4, seed=0)
result

# %% [markdown]
# ## Is it right?
#
# With two parameters, a fine grid gives the answer without any sampling.

# %%
a, b = np.meshgrid(np.linspace(-9, 3, 400), np.linspace(-1, 5, 400))
grid = {"a": a.ravel(), "b": b.ravel()}
weights = np.exp(np.asarray(jax.vmap(log_density)(grid), float))
truth = np.average(chance(grid), weights=weights)
print(f"grid    {truth:.5f}")
print(f"chains  {result.mean:.5f} ± {result.mcse:.5f}")

# %% [markdown]
# The two agree to within the Monte Carlo error: the chance is about 0.65.
