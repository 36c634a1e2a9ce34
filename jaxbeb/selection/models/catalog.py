"""The built-in models, as Yang, Wong and Nielsen (2005) and codeml define them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

from jaxbeb.selection.models.model import Beta, CodonModel, Nested, Rows, Test
from jaxbeb.selection.models.parameters import Number, Omega, Positive, Proportion
from jaxbeb.selection.models.priors import Dirichlet, ExtensibleUniform, Uniform

BETA_SHAPE = Positive(0.005, 99, typical=(0.02, 20))
MEAN_OMEGA = Omega(1e-4, 999)
TWO_PROPORTIONS = {"p0": Proportion(), "p1": Proportion()}
TRIANGLE = {"p0,p1": Dirichlet(1, 1, 1)}

NOT_OF_SELECTION = " (Not a test of positive selection.)"
SITES_SELECTED = Test(True, "Are some sites under positive selection?")
FOREGROUND_SELECTED = Test(True, "Are some sites under positive selection on the foreground?")
FOREGROUND_DIFFERS = Test(False, "Do some sites evolve differently on the foreground?" + NOT_OF_SELECTION)
SITES_DIFFER = Test(False, "Does omega vary among sites?" + NOT_OF_SELECTION)
BRANCHES_DIFFER = Test(False, "Does omega vary among branches?" + NOT_OF_SELECTION)
CLADES_DIVERGE = Test(False, "Do some sites have different omegas in the clades?" + NOT_OF_SELECTION)
THIRD_CLASS = Test(False, "Is there a third class of sites, divergent or not?" + NOT_OF_SELECTION)
_SHORT_QUESTIONS = {SITES_SELECTED.question: "sites", FOREGROUND_SELECTED.question: "foreground"}


def short_question(question: str) -> str:
    """A word for each of the two questions of positive selection, and any other as it is asked."""
    return _SHORT_QUESTIONS.get(question, question.removesuffix(NOT_OF_SELECTION))


M0 = CodonModel(
    name="M0",
    description="one ratio",
    parameters={"omega": MEAN_OMEGA},
    classes=lambda omega: {"all": (1.0, omega)},
    nested=(Nested("M0-null", test=Test(False, "Does the gene's average omega differ from 1?")),),
)
M0_NULL = replace(M0.fix(omega=1.0), name="M0-null", description="omega = 1", nested=())

_M0_AS_CLASS_0 = Nested("M0", at={"p0": 1.0, "p1": 0.0, "omega0": "omega"})

M1A = CodonModel(
    name="M1a",
    description="nearly neutral",
    parameters={"p0": Proportion(), "omega0": Omega(0, 1)},
    classes=lambda p0, omega0: {"0": (p0, omega0), "1": (1 - p0, 1.0)},
    nested=(_M0_AS_CLASS_0,),
)

_M1A_WITH_NO_THIRD_CLASS = Nested("M1a", at={"omega2": 1.0})

M2A = CodonModel(
    name="M2a",
    description="positive selection",
    parameters={**TWO_PROPORTIONS, "omega0": Omega(0, 1), "omega2": Omega(1, 999)},
    classes=lambda p0, p1, omega0, omega2: {"0": (p0, omega0), "1": (p1, 1.0), "2": (1 - p0 - p1, omega2)},
    selected=("2",),
    prior={**TRIANGLE, "omega0": Uniform(0, 1), "omega2": Uniform(1, 11)},
    # M1a is M2a with omega2 = 1, which is one constraint, as in the branch-site test. The customary second degree of
    # freedom is a margin for a wrong model. Under the wider one it only costs power; docs/checks.md has the sizes.
    nested=(replace(_M1A_WITH_NO_THIRD_CLASS, test=replace(SITES_SELECTED, wider_df=1)),),
)
M2A_REL = replace(
    M2A,
    name="M2a-rel",
    description="M2a with any omega2",
    parameters={**M2A.parameters, "omega2": Omega()},
    prior={},
    nested=(_M1A_WITH_NO_THIRD_CLASS, Nested("M2a")),
)

_FIRST_TWO_CLASSES = (("p0", "omega0"), ("p1", "omega1"))

M3_2 = CodonModel(
    name="M3-2",
    description="two free classes",
    parameters={"p0": Proportion(), "omega0": Omega(), "omega1": Omega()},
    classes=lambda p0, omega0, omega1: {"0": (p0, omega0), "1": (1 - p0, omega1)},
    selected=("0", "1"),
    interchangeable=_FIRST_TWO_CLASSES,
    nested=(replace(_M0_AS_CLASS_0, test=SITES_DIFFER), Nested("M1a", at={"omega1": 1.0})),
)
M3 = CodonModel(
    name="M3",
    description="three free classes",
    parameters={**TWO_PROPORTIONS, "omega0": Omega(), "omega1": Omega(), "omega2": Omega()},
    classes=lambda p0, p1, omega0, omega1, omega2: {"0": (p0, omega0), "1": (p1, omega1), "2": (1 - p0 - p1, omega2)},
    selected=("0", "1", "2"),
    interchangeable=(*_FIRST_TWO_CLASSES, ("p2", "omega2")),
    nested=(Nested("M3-2"), Nested("M2a-rel", at={"omega1": 1.0}), replace(_M0_AS_CLASS_0, test=SITES_DIFFER)),
)


def discrete(count: int) -> list[CodonModel]:
    """M3 with `count` classes, last in a list of those that it must be fitted after."""
    models = [M3_2] if count == 2 else [M3]
    for size in range(4, count + 1):
        pairs = tuple((f"p{index}", f"omega{index}") for index in range(size))
        models.append(
            CodonModel(
                name=f"M3-{size}",
                description=f"{size} free classes",
                parameters={p: Proportion() for p, _ in pairs[:-1]} | {omega: Omega() for _, omega in pairs},
                classes=partial(_free_classes, size),
                selected=tuple(map(str, range(size))),
                interchangeable=pairs,
                nested=(Nested(models[-1].name),),
            )
        )
    return models


def _free_classes(count: int, **values: Number) -> Rows:
    shares = [values[f"p{index}"] for index in range(count - 1)]
    return {str(index): (share, values[f"omega{index}"]) for index, share in enumerate([*shares, 1 - sum(shares)])}


M7 = CodonModel(
    name="M7",
    description="beta",
    parameters={"p": BETA_SHAPE, "q": BETA_SHAPE},
    classes=lambda p, q: {"beta": (1.0, Beta(p, q))},
)

_M7_WITH_NO_EXTRA_CLASS = Nested("M7", at={"p0": 1.0, "omega_s": 1.0})

M8 = CodonModel(
    name="M8",
    description="beta and omega > 1",
    parameters={"p0": Proportion(), "p": BETA_SHAPE, "q": BETA_SHAPE, "omega_s": Omega(1, 999)},
    classes=lambda p0, p, q, omega_s: {"beta": (p0, Beta(p, q)), "s": (1 - p0, omega_s)},
    selected=("s",),
    prior={"p0": Dirichlet(1, 1), "p": Uniform(0, 2), "q": Uniform(0, 2), "omega_s": Uniform(1, 11)},
    nested=(
        # M7 has no neutral class, so M8's extra class can win by being one.
        replace(_M7_WITH_NO_EXTRA_CLASS, test=replace(SITES_SELECTED, decisive=False)),
        Nested("M8a", test=replace(SITES_SELECTED, mixture=True)),
    ),
)
M8A = replace(
    M8.fix(omega_s=1.0),
    name="M8a",
    description="beta and omega = 1",
    selected=(),
    prior={},
    nested=(_M7_WITH_NO_EXTRA_CLASS,),
)


def _branch_site(p0: Number, p1: Number, omega0: Number, omega2: Number, omega1: Number = 1.0) -> Rows:
    """Yang, Wong and Nielsen (2005), table 1: (proportion, background, foreground)."""
    switching = (1 - p0 - p1) / (p0 + p1)
    return {
        "0": (p0, omega0, omega0),
        "1": (p1, omega1, omega1),
        "2a": (switching * p0, omega0, omega2),
        "2b": (switching * p1, omega1, omega2),
    }


A = replace(
    M2A,
    name="A",
    description="branch-site",
    classes=_branch_site,
    selected=("2a", "2b"),
    nested=(replace(_M1A_WITH_NO_THIRD_CLASS, test=FOREGROUND_DIFFERS), Nested("A-null", test=FOREGROUND_SELECTED)),
)
A_NULL = replace(
    A.fix(omega2=1.0),
    name="A-null",
    description="branch-site, omega2 = 1",
    selected=(),
    prior={},
    nested=(_M1A_WITH_NO_THIRD_CLASS,),
)
B = CodonModel(
    name="B",
    description="branch-site, free omegas",
    parameters=M3.parameters,
    classes=_branch_site,
    selected=("0", "1", "2a", "2b"),
    interchangeable=_FIRST_TWO_CLASSES,
    nested=(Nested("M3-2", test=FOREGROUND_DIFFERS), Nested("A", at={"omega1": 1.0})),
)


def _clade_models(types: tuple[int, ...]) -> tuple[CodonModel, CodonModel]:
    """C and D (Bielawski and Yang 2004): the last class has an omega for each label, omega2 for label 0 and so on."""
    own = [f"omega{2 + label}" for label in types]
    all_alike = dict.fromkeys(own, "omega2")
    clade_priors = dict.fromkeys(own, ExtensibleUniform(0, 3))

    def classes(p0: Number, p1: Number, omega0: Number, omega1: Number = 1.0, **omegas: Number) -> Rows:
        return {"0": (p0, omega0), "1": (p1, omega1), "2": (1 - p0 - p1, *(omegas[name] for name in own))}

    c = CodonModel(
        name="C",
        description="clade",
        parameters={**TWO_PROPORTIONS, "omega0": Omega(0, 1), **dict.fromkeys(own, Omega())},
        classes=classes,
        selected=("2",),
        divergent=True,
        label_numbers=types,
        prior={**TRIANGLE, "omega0": Uniform(0, 1), **clade_priors},
        nested=(
            Nested("M1a", at=dict.fromkeys(own, 1.0), test=THIRD_CLASS),
            Nested("M2a-rel", at=all_alike, test=CLADES_DIVERGE),
        ),
    )
    d = replace(
        c,
        name="D",
        description="clade, free omegas",
        # codeml stops omega0 at 1 and omega1 at 1.5. M3 is then not nested in D, and the statistic can be negative.
        parameters={**M3.parameters, **dict.fromkeys(own, Omega())},
        prior={**TRIANGLE, "omega0": ExtensibleUniform(0, 1), "omega1": ExtensibleUniform(0.01, 1.5), **clade_priors},
        interchangeable=_FIRST_TWO_CLASSES,
        nested=(
            Nested("M3", at=all_alike, test=CLADES_DIVERGE),
            Nested("C", at={"omega1": 1.0}),
        ),
    )
    return c, d


def _one_class(name: str, description: str, omegas: Sequence[str], *nested: Nested) -> CodonModel:
    return CodonModel(
        name=name,
        description=description,
        parameters=dict.fromkeys(omegas, MEAN_OMEGA),
        classes=lambda **values: {"all": (1.0, *(values[omega] for omega in omegas))},
        nested=(Nested("M0", at=dict.fromkeys(omegas, "omega"), test=BRANCHES_DIFFER), *nested),
    )


@lru_cache(maxsize=8)
def catalog(labels: tuple[int, ...] = (0, 1, 0), with_unused_labels: bool = False) -> dict[str, CodonModel]:
    """Every model, for a tree whose branches have these labels.

    `with_unused_labels` gives an omega to every label up to the highest, as codeml does.
    """
    types = tuple(range(max(labels) + 1) if with_unused_labels else sorted(set(labels)))
    if len(types) < 2:
        types = (0, 1)
    branch = _one_class("branch", "an omega per label", [f"omega{label}" for label in types])
    branch = replace(branch, label_numbers=types)
    by_label = {f"omega_b{number}": f"omega{label}" for number, label in enumerate(labels, start=1)}
    free = _one_class("free-ratio", "an omega per branch", list(by_label), Nested("branch", by_label, BRANCHES_DIFFER))
    site_models = M0_NULL, M0, M1A, M2A, M2A_REL, M3_2, M3, M7, M8A, M8
    models = *site_models, branch, replace(free, label_per_branch=True), A_NULL, A, B, *_clade_models(types)
    return {model.name: model for model in models}


SITE_DEFAULTS = ("M0", "M1a", "M2a", "M7", "M8a", "M8")
FOREGROUND_DEFAULTS = ("A-null", "A")
