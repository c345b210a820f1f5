# %% [markdown]
# # Finite chains, Metropolis on a graph, and the matchings trap
#
# When the states can be listed, nothing needs to be simulated: the stationary law and the mixing
# time are linear algebra. That makes finite chains the place to see what can go wrong.
#
# ## A walk on a graph
#
# A king wanders over a chessboard, choosing each move uniformly among the legal ones.

# %%
import itertools

import matplotlib.pyplot as plt
import numpy as np

import jaxmc as mc

plt.rcParams["figure.figsize"] = (6, 3.2)

squares = list(itertools.product(range(8), repeat=2))


def moves(*jumps):
    """Each square's neighbours, for a piece that makes these jumps in any direction."""
    return {
        (a, b): [(c, d) for c, d in squares if sorted([abs(a - c), abs(b - d)]) in jumps]
        for a, b in squares
    }


king = mc.FiniteChain.from_graph(moves([0, 1], [1, 1]))
print("reversible:", king.is_reversible, " mixing time:", king.mixing_time())
print("420 π at a corner, an edge and inside:", 420 * king.stationary[[0, 1, 9]])

# %% [markdown]
# A walk on an undirected graph is reversible, and visits each node in proportion to its degree:
# here 3, 5 or 8, out of a total of 420.
#
# ## A chain that never settles
#
# A knight also reaches every square, so it too has one stationary law. But it changes colour at
# every move, and at any one time half of the board is out of reach.

# %%
knight = mc.FiniteChain.from_graph(moves([1, 2]))
print("irreducible:", knight.is_irreducible, " period:", knight.period)

_, ax = plt.subplots(layout="constrained")
for name, chain in {"king": king, "knight": knight, "lazy knight": knight.lazy()}.items():
    ax.plot(chain.tv(40), label=name)
ax.set(xlabel="steps", ylabel="distance from the worst start", ylim=(0, 1))
ax.legend()
plt.show()

# %% [markdown]
# The knight's distance stops at ½. Convergence needs aperiodicity as well as irreducibility, and
# resting on half of the steps provides it.
#
# ## Metropolis
#
# Now give the king two favourite corners. The Metropolis rule proposes a king's move, and accepts
# it with the probability that makes the visits proportional to the weights. It allows for the
# squares' different degrees.


# %%
def weights(beta):
    """They fall by a factor of exp(beta) for each step away from the nearer favourite corner."""
    return np.exp([-beta * min(a + b, 14 - a - b) for a, b in squares])


hills = mc.FiniteChain.metropolis(weights(0.5), king)
run = mc.sample(hills, (0, 0), chains=65536, draws=1, burn=2000, seed=0)
laws = {
    "weights": weights(0.5) / weights(0.5).sum(),
    "stationary law": hills.stationary,
    "65,536 simulated kings": np.bincount(run.final, minlength=64) / 65536,
}
figure, axes = plt.subplots(1, 3, figsize=(9, 2.8), layout="constrained")
for ax, (name, law) in zip(axes, laws.items(), strict=True):
    image = ax.imshow(law.reshape(8, 8), vmin=0, vmax=0.09)
    ax.set(title=name, xlabel="file", ylabel="rank")
figure.colorbar(image, label="probability")
plt.show()

# %% [markdown]
# The rule gets the limit right, and promises nothing about how soon. As the valley between the
# corners deepens, the mixing time grows exponentially:

# %%
times = {b: mc.FiniteChain.metropolis(weights(b), king).mixing_time() for b in [0, 1, 2, 3]}
for beta, time in times.items():
    print(f"beta = {beta}: {time:>13,} steps")

# %% [markdown]
# ## The matchings trap
#
# To draw a uniform perfect matching of a bipartite graph, pick two edges of the present one and
# swap their partners if the graph allows. The walk is symmetric, so the uniform law is stationary.
# Try it on a hexagon, which has two perfect matchings.

# %%
hexagon = [[1, 1, 0], [0, 1, 1], [1, 0, 1]]  # A row for each left node, a column for each right.
swaps = mc.models.matchings(hexagon)
trapped = mc.FiniteChain.from_kernel(swaps)

_, axes = plt.subplots(1, 2, figsize=(5, 2.2), layout="constrained")
for ax, matching in zip(axes, trapped.labels, strict=True):
    for left, right in np.argwhere(hexagon):
        style = {"color": "C0", "linewidth": 3} if matching[left] == right else {"color": "0.8"}
        ax.plot([0, 1], [left, right], "o-", markerfacecolor="k", markeredgecolor="k", **style)
    ax.set_title(f"partners {matching}")
    ax.axis("off")
plt.show()
print(trapped.law(1000, trapped.labels[0]), "is the law after 1000 steps from the first")

# %% [markdown]
# They differ in all three edges, and a swap changes two. The walk never leaves its start: uniform
# is *a* stationary law, but not the limit. jaxmc refuses to sample such a walk.

# %%
try:
    mc.sample(swaps, chains=4096, draws=1, burn=100, seed=0)
except mc.JaxmcError as refusal:
    print(refusal)

# %% [markdown]
# Moves along whole alternating cycles connect the perfect matchings of any graph.

# %%
cycles = mc.models.matchings(hexagon, moves="cycles")
final = mc.sample(cycles, chains=4096, draws=1, burn=100, seed=0).final
found, counts = np.unique(final, axis=0, return_counts=True)
for matching, count in zip(found, counts, strict=True):
    print(matching, f"{count / 4096:.3f}")

# %% [markdown]
# Each matching now turns up about half of the time.
