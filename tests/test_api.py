"""docs/api.md lists exactly the public names, with arguments that they have."""

import inspect
import operator
import re
from pathlib import Path

import jaxmc as mc

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")


def public_names(module, prefix=""):
    if module is mc.noise:
        return {"noise.Stream"}
    names = set()
    for name in getattr(module, "__all__", [n for n in vars(module) if not n.startswith("_")]):
        value = getattr(module, name)
        names |= public_names(value, f"{name}.") if inspect.ismodule(value) else {prefix + name}
    return names


def test_the_page_lists_every_public_name_and_no_other():
    assert set(re.findall(r"`mc\.([\w.]+)", PAGE)) == public_names(mc)


def test_the_brief_signatures_agree_with_the_real_ones():
    calls = re.findall(r"`mc\.([\w.]+)\((.+?)\)`", PAGE)
    assert calls
    for name, brief in calls:
        real = inspect.signature(operator.attrgetter(name)(mc)).parameters
        shown = re.findall(r"(?:^|, )\*?(\w+)", brief)
        required = {
            p.name for p in real.values() if p.default is p.empty and p.kind != p.VAR_KEYWORD
        }
        assert shown == [each for each in real if each in shown] and required <= set(shown), name
        assert brief.endswith("...") or len(shown) == len(real), name
