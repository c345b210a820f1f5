"""docs/sources.md names real tests and functions. Its corrections that have no other test."""

import operator
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import jaxmc as mc

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "sources.md").read_text("utf-8")


def test_every_row_names_tests_that_exist():
    rows = re.findall(r"^\| (?!result|question).*", PAGE, re.MULTILINE)
    assert rows
    for row in rows:
        links = re.findall(r"\[`(test_\w+)`\]\((\S+?)\)", row)
        assert 0 < len(links) == row.count("`test_"), row
        for name, path in links:
            assert f"\ndef {name}(" in (DOCS / path).read_text("utf-8"), name


@pytest.mark.parametrize(("prefix", "owner"), [("mc", mc), ("chain", mc.FiniteChain)])
def test_the_named_functions_exist(prefix, owner):
    assert all(operator.attrgetter(*re.findall(rf"`{prefix}\.([\w.]+)`", PAGE))(owner))


def test_convergence_needs_aperiodicity_and_not_reversibility():
    flip = mc.FiniteChain([[0, 1], [1, 0]])
    assert flip.is_irreducible and flip.is_reversible and not flip.is_ergodic
    np.testing.assert_allclose(flip.tv(100), 0.5)
    one_way = mc.FiniteChain(np.roll(np.eye(3), 1, axis=1)).lazy()
    assert one_way.is_ergodic and not one_way.is_reversible
    assert one_way.tv(100)[-1] < 1e-12


@pytest.mark.parametrize("name", ["random_transposition", "top_to_random", "riffle"])
def test_shuffles_are_ergodic_and_doubly_stochastic(name):
    chain = mc.FiniteChain.from_kernel(getattr(mc.models, name)(4))
    assert chain.is_ergodic and chain.is_reversible == (name == "random_transposition")
    np.testing.assert_allclose(sparse.csr_array(chain.matrix).sum(axis=0), np.ones(24))


def test_no_cost_makes_thinning_pay_on_an_antithetic_chain():
    assert (mc.thinning.efficiency(np.arange(2, 20), 1e12, rho=-0.5) < 1).all()
