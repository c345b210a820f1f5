# %% [markdown]
# # How many shuffles?
#
# A deck is well shuffled when no bet on its order can tell it from a uniformly random deck. The
# total variation distance d(t) is the most by which the chance of any event, after t shuffles,
# differs from its uniform chance. The *mixing time* is the first t with d(t) ≤ 1/(2e) ≈ 0.184.
#
# ## The riffle
#
# Cut the deck near the middle and interleave the halves. One riffle of a new deck leaves two rising
# sequences of cards:

# %%
import matplotlib.pyplot as plt
import numpy as np

import jaxmc as mc

plt.rcParams["figure.figsize"] = (6, 3.2)

riffle = mc.models.riffle(52)
decks = mc.sample(riffle, chains=1, draws=8, seed=0).draws[0]
_, axes = plt.subplots(1, 4, figsize=(9, 2.5), layout="constrained", sharey=True)
for ax, t in zip(axes, [1, 2, 4, 8], strict=True):
    ax.plot(decks[t - 1], ".")
    ax.set(title=f"t = {t}: {riffle.statistic(decks[t - 1])} sequences", xlabel="place")
axes[0].set_ylabel("card")
plt.show()

# %% [markdown]
# A riffle can at most double their number, while a uniform deck has 26.5 on average. Bayer and
# Diaconis (1992) showed that a deck's probability depends on that number alone. So its histogram
# over many decks measures the whole distance, and there is an exact curve to compare with.

# %%
exact = mc.mixing.exact_tv(riffle, 12)
curve = mc.mixing.tv_curve(riffle, steps=12, chains=65536, seed=0)
curve.plot(exact=exact)
plt.show()
print("exact distance after 5 to 8 riffles:", exact[5:9].round(3))
print("interval for the mixing time, from the simulation:", curve.mixing_time())

# %% [markdown]
# Four riffles do almost nothing to the distance. The famous seven bring it to 0.334, and the eighth
# takes it below the threshold. The simulation finds 8 by itself.
#
# ## Two slower shuffles
#
# Move the top card to a random place, or swap two random cards.

# %%
slower = {
    "top to random": mc.models.top_to_random(52),
    "random transposition": mc.models.random_transposition(52),
}
times = {name: mc.mixing.mixing_time(shuffle) for name, shuffle in slower.items()}
_, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
for ax, (name, shuffle) in zip(axes, slower.items(), strict=True):
    steps = 2 * times[name]
    simulated = mc.mixing.tv_curve(shuffle, steps=steps, chains=4096, seed=0)
    simulated.plot(ax, exact=mc.mixing.exact_tv(shuffle, steps))
    ax.set_title(f"{name}: {times[name]} steps")
plt.show()

# %% [markdown]
# They need 192 and 118 steps. The right panel has a lower limit but no band. Its statistic, the
# number of cards still in their first places, is not sufficient: it can show that a deck has not
# mixed, but never that it has.
#
# ## Why not count whole decks?
#
# A histogram with more cells than samples looks far from uniform, however well the decks are
# shuffled. Even 8 cards have 40,320 orders. Here are 4096 perfect shuffles of them:

# %%
perfect = np.random.default_rng(0).integers(40320, size=4096)
naive = mc.coupling.tv_distance(np.bincount(perfect, minlength=40320) / 4096, [1 / 40320] * 40320)
print(f"distance of their histogram from uniform: {naive:.2f}")

# %% [markdown]
# The true distance is 0, and the histogram reads 0.90. That is the *noise floor*, the dotted line
# in the plots above. jaxmc refuses a histogram whose floor is above the threshold.

# %%
try:
    mc.mixing.tv_curve(mc.models.riffle(8), steps=10, chains=4096, seed=0, statistic="state")
except mc.JaxmcError as refusal:
    print(refusal)

# %% [markdown]
# ## The cutoff
#
# The distance stays near 1, and then falls. For the riffle that happens at about 1.5·log₂ n
# shuffles of n cards. On that scale, the larger the deck, the more sudden the fall.

# %%
_, ax = plt.subplots(layout="constrained")
for cards in [13, 52, 1000, 10000]:
    cutoff = 1.5 * np.log2(cards)
    distances = mc.mixing.exact_tv(mc.models.riffle(cards), round(2 * cutoff))
    ax.plot(np.arange(len(distances)) / cutoff, distances, ".-", label=f"{cards} cards")
ax.set(xlabel="riffles / (1.5 log₂ n)", ylabel="total variation distance")
ax.legend()
plt.show()

# %% [markdown]
# `experiments/cutoff.py` draws this for all three shuffles.
